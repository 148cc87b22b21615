"""Tasks: their languages, generators, readers, tokenizers, corpora and exact answers. Nothing here knows of a model."""

from typing import TYPE_CHECKING

from ..imports import lazy_names
from .readers.sessions.transcripts import parse_transcript
from .task import generate_trace, stream_traces
from .tasks import built_in  # noqa: F401  (registers the built-in tasks)
from .tasks.automata.files import read_automaton
from .tasks.pfsa.generator import PfsaSettings
from .tasks.pfsa.trackers import beliefs
from .tasks.repl.generator import TraceSettings
from .tasks.transcripts.automata import Automaton, load_automaton, random_automaton
from .tasks.word_problem.words import AutomatonSettings, WordSettings
from .tokenizer import build_tokenizer

if TYPE_CHECKING:
    from .corpus.builder import PfsaStateTracking, ReplStateTracking, WordProblems
    from .corpus.writing import build_corpus
    from .readers.sources import read_traces
    from .recorder.recording import record_script

__all__ = [
    "Automaton",
    "AutomatonSettings",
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
    "read_automaton",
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
    read_traces=".readers.sources",
    record_script=".recorder.recording",
)
