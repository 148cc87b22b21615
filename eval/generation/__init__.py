"""Scores a model by what it writes, in this process or behind a server."""
