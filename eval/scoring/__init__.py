"""Asks a model for the reveals of traces, and adds up what it gets right."""
