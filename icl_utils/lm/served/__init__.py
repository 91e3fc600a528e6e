"""Models behind an OpenAI-compatible server. Start at model.py."""
