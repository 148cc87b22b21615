"""Deterministic automata: reading one from a file, making it minimal, and drawing words that test it fairly."""
