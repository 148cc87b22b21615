"""A tokenizer with one token for each name, digit and piece of syntax. All other text falls back to its bytes."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors

from ..errors import InputError
from .tasks.transcripts.statements import IMPORT, PROMPT

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

SYNTAX = (PROMPT, " = ", "print('", "', ", ", ")  # the pieces of more than one character
UNOBSERVED = (IMPORT, " = (", ") if random() < ", " else (", "m.step('", "')", "m.")
PROBABILITIES = ("0.25", "0.75", *(f"0.{tenths}" for tenths in range(1, 10)))
KEYWORDS = (
    "print(",
    "assert ",
    " == ",
    "bits",
    "range(",
    "for _ in ",
    "if ",
    "... else:",
    "...     ",
    "...",
    "['",
    "']",
)
OPERATORS = (" = (", " + ", " - ", ") % ", " < ")
NUMBERS = tuple(map(str, range(127, 9, -1)))  # the longest first
LEVELS = {
    "syntax": SYNTAX,
    "pfsa": SYNTAX + UNOBSERVED + PROBABILITIES,
    "code": (PROMPT, " = ", ", ", *KEYWORDS, *OPERATORS, *NUMBERS),
    "character": (),
}


class Special(NamedTuple):
    """The first three tokens of a vocabulary."""

    pad: str
    bos: str
    eos: str


# Trainers such as TRL's append the end token as text, so its name must read as that token. With full-width bars, it is
# a name that no ordinary text has.
IN_TEXT = Special("<\uff5cpad\uff5c>", "<\uff5cbos\uff5c>", "<\uff5ceos\uff5c>")
IN_WORDS = Special("<pad>", "<bos>", "<eos>")


def build_tokenizer(level: str = "syntax") -> "PreTrainedTokenizerFast":
    """Returns a tokenizer that can read any text, and puts its start token before it.

    Args:
        level: `syntax` has a token for each piece of a transcript's syntax, `pfsa` adds the syntax of probabilistic
            traces, `code` has that of the other programs and the numbers below 128, and `character` has one token for
            each byte.
    """
    if level not in LEVELS:
        raise InputError(f"tokenizer is {level!r}, but must be one of {', '.join(LEVELS)}")
    pieces = LEVELS[level]
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokens = [*IN_TEXT, *(as_bytes.pre_tokenize_str(piece)[0][0] for piece in pieces)]
    tokens += sorted(as_bytes.alphabet())

    # With no merges, a piece is one token if the vocabulary has it whole, and its bytes if not.
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, [], ignore_merges=True))
    patterns = [re.escape(piece) for piece in sorted(pieces, key=lambda piece: piece in SYNTAX)]  # " = (" before " = "
    split = pre_tokenizers.Split(Regex("|".join([*patterns, r"[\s\S]"])), behavior="isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return _wrapped(tokenizer, IN_TEXT, tokenizes_by_line=True)


def word_tokenizer(symbols: Sequence[str]) -> "PreTrainedTokenizerFast":
    """Returns a tokenizer with one token for each symbol of a word problem. Any other symbol is an error."""
    tokenizer = Tokenizer(models.WordLevel({token: i for i, token in enumerate([*IN_WORDS, *symbols])}))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return _wrapped(tokenizer, IN_WORDS)


def _wrapped(tokenizer: Tokenizer, special: Special, **options: bool) -> "PreTrainedTokenizerFast":
    from transformers import PreTrainedTokenizerFast

    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{special.bos} $A", special_tokens=[(special.bos, 1)]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token=special.bos,
        eos_token=special.eos,
        pad_token=special.pad,
        padding_side="left",
        clean_up_tokenization_spaces=False,
        model_input_names=["input_ids", "attention_mask"],
        **options,
    )


def is_our_tokenizer(tokenizer: "PreTrainedTokenizerBase") -> bool:
    """Whether it came from `build_tokenizer`."""
    return tokenizer.init_kwargs.get("tokenizes_by_line", False)


def tokenizes_by_line(tokenizer: "PreTrainedTokenizerBase") -> bool:
    """Whether a text's tokens are known to be those of its lines, one after another. An added one may span two."""
    return is_our_tokenizer(tokenizer) and all(token < len(IN_TEXT) for token in tokenizer.get_added_vocab().values())
