"""Builds corpora, and writes them."""
