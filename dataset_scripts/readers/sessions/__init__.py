"""Finds the Python sessions in a user's text, and reads them as traces. Nothing is run."""
