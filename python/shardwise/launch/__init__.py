"""Starts a script unchanged, and attaches to PyTorch inside it."""
