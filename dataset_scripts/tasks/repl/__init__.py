"""Permutations of variables, written as the transcript of a Python session."""
