"""Corpora: building and writing them, and reading them and users' own files."""
