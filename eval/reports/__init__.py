"""Scores as text, tables and figures."""
