"""One way to write, draw and retrieve examples, ask, read the answer, and fit a baseline."""
