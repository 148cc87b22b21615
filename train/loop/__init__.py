"""A run: its model, its traces, its steps and its tests."""
