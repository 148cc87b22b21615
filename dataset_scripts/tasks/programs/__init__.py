"""Code beyond swaps: generated programs, and the tasks of Olmo Hybrid."""
