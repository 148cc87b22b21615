"""Reads the YAML that users write."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from .errors import InputError, first_line
from .text_files import open_text


class _Loader(yaml.SafeLoader):
    """Reads 3e-4 as a number, which YAML 1.1 does not, and refuses a key that is given twice."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)  # as written, before `<<` merges keys in
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return node


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def parse_yaml(text: str, source: str) -> Any:
    """JSON too, whose tabs YAML would refuse."""
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{source} is not readable YAML: {first_line(error)}") from None


def read_yaml(path: Path) -> Any:
    with open_text(path) as stream:
        return parse_yaml(stream.read(), str(path))


def read_fields(name_or_file: str | os.PathLike, built_in: Path) -> dict[str, Any]:
    """The mapping in a YAML file, or in the built-in file of that name."""
    path = Path(name_or_file)
    if not path.is_file():
        names = sorted(file.stem for file in built_in.glob("*.yaml"))
        if os.fspath(name_or_file) not in names:
            raise InputError(f"{path} is neither a file nor one of the built-in {built_in.name}: {', '.join(names)}")
        path = built_in / f"{name_or_file}.yaml"
    fields = read_yaml(path)
    if not isinstance(fields, dict):
        raise InputError(f"{path} does not hold a mapping of fields")
    return fields
