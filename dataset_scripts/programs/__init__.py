"""Code beyond swaps: generated programs, the tasks of Olmo Hybrid, and recordings of real scripts."""
