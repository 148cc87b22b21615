"""Tasks: their languages, generators, readers, tokenizers, corpora and exact answers. Nothing here knows of a model."""

from typing import TYPE_CHECKING

from ..imports import lazy_names
from . import built_in  # noqa: F401  (registers the built-in tasks)
from .pfsa.automata import Automaton, load_automaton, random_automaton
from .pfsa.generator import PfsaSettings
from .pfsa.trackers import beliefs
from .repl.generator import TraceSettings
from .repl.transcripts import parse_transcript
from .task import generate_trace, stream_traces
from .tokenizer import build_tokenizer
from .word_problem.words import WordSettings

if TYPE_CHECKING:
    from .corpus.builder import PfsaStateTracking, ReplStateTracking, WordProblems
    from .corpus.readers import read_traces
    from .corpus.writing import build_corpus
    from .programs.recording import record_script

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
    "record_script",
    "stream_traces",
]
__getattr__ = lazy_names(
    __name__,
    PfsaStateTracking=".corpus.builder",
    ReplStateTracking=".corpus.builder",
    WordProblems=".corpus.builder",
    build_corpus=".corpus.writing",
    read_traces=".corpus.readers",
    record_script=".programs.recording",
)
