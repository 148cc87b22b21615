"""Traces: their language, generator, readers, tokenizer and corpus. Nothing here knows of any model."""

from .builder import ReplStateTracking
from .corpus import build_corpus
from .generator import TraceSettings, generate_trace, stream_traces
from .readers import read_traces
from .tokenizer import build_tokenizer
from .transcripts import parse_transcript

__all__ = [
    "ReplStateTracking",
    "TraceSettings",
    "build_corpus",
    "build_tokenizer",
    "generate_trace",
    "parse_transcript",
    "read_traces",
    "stream_traces",
]
