"""Runs parts of a model on the native kernels, with the results of the plain code."""
