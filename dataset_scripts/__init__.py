"""Traces: their language, generator, readers, tokenizer and corpus. Nothing here knows of any model."""
