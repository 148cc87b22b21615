"""Tasks: their languages, generators, readers, tokenizers, corpora and exact answers. Nothing here knows of a model."""

from .automata import Automaton, load_automaton, random_automaton
from .builder import PfsaStateTracking, ReplStateTracking, WordProblems
from .corpus import build_corpus
from .generator import TraceSettings, generate_trace, stream_traces
from .pfsa import PfsaSettings
from .readers import read_traces
from .tokenizer import build_tokenizer
from .trackers import beliefs
from .transcripts import parse_transcript
from .words import WordSettings

__all__ = [
    "Automaton",
    "PfsaSettings",
    "PfsaStateTracking",
    "ReplStateTracking",
    "TraceSettings",
    "WordProblems",
    "WordSettings",
    "beliefs",
    "build_corpus",
    "build_tokenizer",
    "generate_trace",
    "load_automaton",
    "parse_transcript",
    "random_automaton",
    "read_traces",
    "stream_traces",
]
