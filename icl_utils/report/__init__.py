"""From item rows to what a reader sees: statistics, claims, figures and result files."""
