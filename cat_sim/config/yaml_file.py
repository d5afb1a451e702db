"""A scenario's YAML: its values, the line of each, and the limits on its size."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from cat_sim.data.tables.delimited import decode_text
from cat_sim.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 500_000
"""The most values that a scenario may have once every alias is written out."""

Place = tuple[str, ...]
"""The keys that lead to a value."""

_PLAIN = {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "null": r"~|null|Null|NULL|",
    "merge": r"<<",
    "int": r"[-+]?(0|[1-9][0-9]*(_[0-9]{3})*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+][0-9]+)?|[-+]?\.(inf|Inf)|\.(nan|NaN)",
}


class _Loader(yaml.SafeLoader):
    """A loader that leaves `007`, `no`, `1:30` and dates as text, since they may be ids."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(f"({form})$")) for tag, form in _PLAIN.items()
        ]
    }


class _AsTyped:
    """A number such as `1.10` or `10_130`, which keeps its spelling in case it is an id."""

    text: str

    def __str__(self) -> str:
        return self.text


class _FloatAsTyped(_AsTyped, float): ...


class _IntAsTyped(_AsTyped, int): ...


def _construct_number(loader: _Loader, node: yaml.ScalarNode) -> float:
    whole = node.tag.endswith("int")
    number = loader.construct_yaml_int(node) if whole else loader.construct_yaml_float(node)
    if str(number) == node.value:
        return number
    typed = _IntAsTyped(number) if whole else _FloatAsTyped(number)
    typed.text = node.value
    return typed


def _represent_number(dumper: yaml.SafeDumper, number: _AsTyped) -> yaml.ScalarNode:
    tag = "int" if isinstance(number, int) else "float"
    return dumper.represent_scalar(f"tag:yaml.org,2002:{tag}", number.text)


_Loader.add_constructor("tag:yaml.org,2002:int", _construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _construct_number)
yaml.SafeDumper.add_representer(_FloatAsTyped, _represent_number)
yaml.SafeDumper.add_representer(_IntAsTyped, _represent_number)


@dataclass(frozen=True)
class YamlFile:
    """The values of a file, and the line of each key."""

    values: Any
    lines: dict[Place, int] = field(default_factory=dict)

    def line(self, place: Place) -> int | None:
        """Return the line of `place`, or else of the nearest key that holds it."""
        known = (self.lines.get(place[:depth]) for depth in range(len(place), 0, -1))
        return next((line for line in known if line), None)


def read_yaml(path: Path) -> YamlFile:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name a scenario file.") from error
    if len(raw) > MAX_BYTES:
        raise InputError(
            f"{path}: above the limit of {MAX_BYTES:,} bytes for a scenario. "
            "Data belongs in files of its own, named under `data`."
        )
    # Text pasted from a page or a document comes with no-break spaces, which YAML does not know.
    return parse_yaml(decode_text(raw, str(path), None).replace("\xa0", " "), str(path))


def parse_yaml(text: str, source: str) -> YamlFile:
    try:
        _check_size(text, source)
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return YamlFile(None)
        lines = dict(_lines(root, (), source))
        return YamlFile(loader.construct_document(root), lines)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = f", line {mark.line + 1}" if mark else ""
        raise InputError(
            f"{source}{where}: this is not valid YAML ({error.problem}). Check the brackets and "
            "quotes, indent with spaces, and put a space after each colon."
        ) from error
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        problem = str(error).splitlines()[0]
        raise InputError(
            f"{source}: this is not valid YAML ({problem}). Save it as text."
        ) from error


def _check_size(text: str, source: str) -> None:
    """Enforce the limits on the parser's events, before anything is built or an alias followed."""
    measured: dict[str | None, tuple[int, int]] = {}
    open_nodes: list[list[Any]] = [[None, 0, 0]]  # The anchor, the values and the depth of each.
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append([event.anchor, 1, 0])
            measured[event.anchor] = MAX_VALUES, 0  # Until it ends, an alias to it is endless.
            size, depth = 0, 0
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size, depth = open_nodes.pop()
            size, depth = measured[anchor] = size, depth + 1
        elif isinstance(event, yaml.AliasEvent):
            size, depth = measured.get(event.anchor, (1, 0))
        else:
            size, depth = 1, 0
        inner = open_nodes[-1]
        inner[1:] = inner[1] + size, max(inner[2], depth)
        where = f"{source}, line {event.start_mark.line + 1 if event.start_mark else 1}"
        if len(open_nodes) - 1 + depth > MAX_DEPTH:
            raise InputError(f"{where}: nested deeper than the limit of {MAX_DEPTH}. Flatten it.")
        if inner[1] > MAX_VALUES:
            raise InputError(
                f"{where}: aliases expand past the limit of {MAX_VALUES:,} values. Use fewer."
            )


def _lines(node: yaml.Node, place: Place, source: str) -> list[tuple[Place, int]]:
    """List the line of every key within a node, and refuse a key that is given twice."""
    found = []
    if isinstance(node, yaml.SequenceNode):
        entries = [(str(number), child, child) for number, child in enumerate(node.value)]
    elif isinstance(node, yaml.MappingNode):
        entries = [(str(key.value), key, child) for key, child in node.value]
        # As numbers, the keys 1.1 and 1.10 would be one.
        names = {name for name, _, _ in entries}
        for name, key, _ in entries:
            if key.tag.endswith("float") and name.rstrip("0") in names - {name}:
                key.tag = "tag:yaml.org,2002:str"
    else:
        return []
    seen = set()
    for name, marked, child in entries:
        line = marked.start_mark.line + 1
        if name in seen:
            raise InputError(
                f"{source}, line {line}: '{name}' is given twice. Remove or rename one."
            )
        seen.add(name)
        found += [((*place, name), line), *_lines(child, (*place, name), source)]
    return found
