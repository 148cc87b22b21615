"""Tasks for lm-evaluation-harness. This folder is their `include_path`."""
