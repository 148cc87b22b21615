"""One file for each architecture: its recurrence, its config and its mixer."""
