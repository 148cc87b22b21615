"""Say what a finite automaton needs of a model, and which architectures theory allows to follow it.

statetrack automaton connection
"""

from argparse import Namespace

from ..dataset_scripts.tasks.automata.files import EXAMPLES
from .flags import Parser, Result


def add_flags(parser: Parser) -> None:
    help = f"A DFA, or a Moore or Mealy machine, in JSON, YAML or DOT. Or one of the examples: {', '.join(EXAMPLES)}."
    parser.add_argument("file", metavar="FILE", help=help)


def run(arguments: Namespace) -> Result:
    from ..eval.theory.explanation import explain_automaton, explanation_text

    found = explain_automaton(arguments.file)
    return found, explanation_text(found)
