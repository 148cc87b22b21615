"""Declares flags: by hand, or from the fields of a checked dataclass."""

import argparse
import os
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NoReturn

from ..errors import InputError
from ..settings.yaml_files import parse_yaml

Result = tuple[Mapping[str, Any], str]  # what a command gives: for --json, and for people
SCALARS = (str, int, float, bool)


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


class Parser(argparse.ArgumentParser):
    def _match_arguments_partial(self, actions: Any, arg_strings_pattern: str) -> list[int]:
        """Lets an optional positional argument come after flags. In Python 3.11, a flag would leave it empty."""
        counts = super()._match_arguments_partial(actions, arg_strings_pattern)
        while counts and not counts[-1] and "O" in arg_strings_pattern:
            counts.pop()
        return counts

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")

    def flag(self, name: str, kind: Any, help: str, **options: Any) -> None:
        """Adds --name, and --no-name if `kind` is bool. Dashes may stand for underscores."""
        if kind is bool:
            options["action"] = argparse.BooleanOptionalAction
        elif kind is not None:
            options["type"] = kind
        if default := options.get("default"):
            help += f" Default: {' '.join(map(str, default)) if isinstance(default, list) else default}."
        self.add_argument(f"--{name}", help=help.replace("%", "%%"), **options)
        if "_" in name:
            hidden: dict[str, Any] = options | {"default": argparse.SUPPRESS, "help": argparse.SUPPRESS}
            self.add_argument(f"--{name.replace('_', '-')}", dest=name, **hidden)

    def switch(self, name: str, help: str) -> None:
        self.flag(name, None, help, action="store_true")

    def field(self, owner: Any, name: str, note: str = "", **options: Any) -> None:
        """Adds the flag for a field of a checked dataclass, with its docstring as the help."""
        field = owner.__pydantic_fields__[name]
        kind = _plain(field.annotation)
        if typing.get_origin(kind) is Literal:
            options.setdefault("metavar", "|".join(typing.get_args(kind)))
        elif typing.get_origin(kind) is dict:
            options = {"nargs": "+", "action": "extend", "metavar": "KEY=VALUE"} | options
        elif _is_list_of_scalars(kind):
            options.setdefault("nargs", "*")
            kind = _plain(typing.get_args(kind)[0])
        self.flag(name, kind if kind in SCALARS else str, f"{field.description} {note}".strip(), **options)

    def overwrite(self) -> None:
        self.switch("overwrite_output_dir", "Replace what an earlier call wrote there.")

    def plugins(self) -> None:
        help = "First run this Python file, which registers mixers or tasks of your own."
        self.flag("plugin", str, help, action="append", default=[], metavar="FILE")

    def device(self) -> None:
        self.flag(
            "device", str, "Such as cpu, cuda or cuda:1. Default: cpu for a small model, or else cuda if there is one."
        )

    def mixed_precision(self) -> None:
        self.flag("mixed_precision", str, "Of training. Scores are always in fp32.", choices=["no", "bf16", "fp16"])

    def trust_remote_code(self) -> None:
        self.switch("trust_remote_code", "Run the code that comes with the model.")


def given_fields(arguments: argparse.Namespace, owner: Any) -> dict[str, Any]:
    """Returns the values of those flags for the dataclass's fields that were given."""
    given = {}
    for name, field in owner.__pydantic_fields__.items():
        value = getattr(arguments, name, None)
        kind = _plain(field.annotation)
        if value is None:
            continue
        if typing.get_origin(kind) is dict:
            value = parse_settings(value, name)
        elif typing.get_origin(kind) is list and not _is_list_of_scalars(kind):
            value = parse_yaml(value, f"--{name}")
        given[name] = value
    return given


def parse_settings(texts: list[str], flag: str) -> dict[str, Any]:
    """Reads the KEY=VALUE pairs that were given to that flag."""
    return dict(_setting(text, flag) for text in texts)


def _setting(text: str, flag: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--{flag} takes KEY=VALUE, not {text!r}")
    return key, parse_yaml(value, f"--{flag} {key}")


def _plain(kind: Any) -> Any:
    """Strips a type of its constraints, and takes the first member of a union."""
    while typing.get_origin(kind) in (Annotated, typing.Union, types.UnionType):
        kind = typing.get_args(kind)[0]
    return kind


def _is_list_of_scalars(kind: Any) -> bool:
    return typing.get_origin(kind) in (list, tuple) and _plain(typing.get_args(kind)[0]) in SCALARS
