"""Reads traces from users' files, and from corpora."""
