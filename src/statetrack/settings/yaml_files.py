"""Reads the YAML that users write, and writes YAML for them to read."""

import functools
import io
import os
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from ..errors import InputError, first_line
from ..storage.text_files import read_text

MAX_VALUES = 1_000_000  # with every alias written out
MAX_SETTINGS_BYTES = 2**17  # of a recipe or a study


def parse_yaml(text: str, source: str) -> Any:
    """Parses YAML 1.2, or JSON. `source` names the text in errors."""
    if text.count(",") + text.count("- ") > MAX_VALUES:  # parsing that many would take minutes
        raise InputError(f"{source} has more than the limit of {MAX_VALUES:,} values")
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = 32
    try:
        root = yaml.compose(text)
        if root is None:
            return None
        if _count_values(root) > MAX_VALUES:
            raise ValueError(f"with its aliases written out, it has more than the limit of {MAX_VALUES:,} values")
        return yaml.constructor.construct_document(root)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: {first_line(error.problem or error)}") from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply, or has an alias that holds itself") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{source} is not readable YAML: {first_line(error)}") from None


def _count_values(root: Node) -> int:
    """Counts the values without writing any alias out."""

    @functools.cache
    def size(node: Node) -> int:
        if isinstance(node, ScalarNode):
            return 1
        children = [part for pair in node.value for part in pair] if isinstance(node, MappingNode) else node.value
        return 1 + sum([size(child) for child in children])

    return size(root)


def dump_yaml(content: Any) -> str:
    """Keeps the order of keys, and puts each innermost list or mapping on one line."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.version, yaml.width = (1, 1), 120  # the Hub reads cards as YAML 1.1, where "no" needs its quotes
    yaml.dump(content, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---").lstrip()


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path), str(path))


def read_fields(name_or_file: str | os.PathLike, built_in: Path) -> dict[str, Any]:
    """Returns the mapping in a YAML file, or in the file of that name in the folder `built_in`."""
    path = Path(name_or_file)
    if not path.is_file():
        names = sorted(file.stem for file in built_in.glob("*.yaml"))
        if os.fspath(name_or_file) not in names:
            raise InputError(f"{path} is neither a file nor one of the built-in {built_in.name}: {', '.join(names)}")
        path = built_in / f"{name_or_file}.yaml"
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_SETTINGS_BYTES // 1024} KiB for a file of settings")
    fields = read_yaml(path)
    if not isinstance(fields, dict):
        raise InputError(f"{path} does not hold a mapping of fields")
    return fields
