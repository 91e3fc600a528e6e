"""The scoring kernel: prefix trees, packed passes, attention and search. Start at kernel.py."""
