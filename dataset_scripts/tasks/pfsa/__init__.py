"""Transcripts in which some actions cannot be observed, and the exact beliefs about them."""
