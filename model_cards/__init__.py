"""Model and dataset cards, and publishing."""
