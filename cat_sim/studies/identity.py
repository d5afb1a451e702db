"""What a run is made of, so that a folder can tell the same run from a changed one."""

import hashlib
import inspect
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import yaml
from pydantic import BaseModel

from cat_sim.config.dotted import expand_key, value_at, with_value
from cat_sim.config.loading import Cell, Document
from cat_sim.data.digests import sha256
from cat_sim.data.source import DataSource
from cat_sim.plugins import state_digest
from cat_sim.runs import Identity

_SCALARS = (str, int, float, type(None))
_MAX_OPTION_SHOWN = 40
"""An option that takes more characters is left out of an object's label."""


def identify(document: Document, cells: list[Cell]) -> Identity:
    dumps = [cell.scenario.model_dump(by_alias=True) for cell in cells]
    hashes = _input_hashes(cells)
    # Files count by their content, so that a study can move to another folder and still resume.
    content = [_plain(dumps, lambda path: path.name), [*hashes.values()], [*document.sweep]]
    content += [state_digest(part) for part in _user_objects(cells)]
    labels = {key: _labels(values) for key, values in document.sweep.items()}
    return Identity(
        name=document.name,
        title=cells[0].scenario.title or document.name,
        study=cells[0].scenario.study,
        cells=[{key: labels[key][id(one)] for key, one in cell.swept.items()} for cell in cells],
        scenario=_resolved_yaml(document, cells, dumps),
        data=hashes,
        fingerprint=hashlib.sha256(json.dumps(content).encode()).hexdigest(),
        inputs=input_files(document, cells),
    )


def input_files(document: Document, cells: list[Cell]) -> tuple[Path, ...]:
    """List every file that a scenario reads, its own included."""
    data = [value for cell in cells for _, value in cell.scenario.data]
    named = [part for part in _walk(data) if isinstance(part, Path)]
    return (Path(document.origin), *dict.fromkeys(named), *_other_files(cells))


def user_modules(cells: list[Cell]) -> list[ModuleType]:
    """List the modules that the user's own strategies and models come from."""
    names = sorted({type(part).__module__ for part in _user_objects(cells)})
    return [sys.modules[name] for name in names if name in sys.modules]


def source_key(data: DataSource) -> str:
    """Return a key that is equal for `data` blocks which read the same thing in the same way."""
    return repr([(key, id(one) if isinstance(one, pd.DataFrame) else one) for key, one in data])


def _user_objects(cells: list[Cell]) -> list[Any]:
    ours = {"cat_sim", "pandas", "numpy", *sys.stdlib_module_names}
    parts = (part for cell in cells for part in _walk(cell.scenario))
    return [part for part in parts if type(part).__module__.partition(".")[0] not in ours]


def _walk(value: Any) -> Iterator[Any]:
    """Yield a value and all that it holds at any depth, except within a `data` block."""
    yield value
    if isinstance(value, BaseModel) and not isinstance(value, DataSource):
        value = dict(value)
    if isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _walk(inner)


def _input_hashes(cells: list[Cell]) -> dict[str, str]:
    hashes = {}
    for data in {source_key(cell.scenario.data): cell.scenario.data for cell in cells}.values():
        for key, digest in data.hashes().items():
            given = getattr(data, key, None)
            name = f"{key} {digest[:8]}" if isinstance(given, pd.DataFrame) else str(given or key)
            hashes[name] = digest
    return hashes | {str(file): sha256(file) for file in _other_files(cells)}


def _other_files(cells: list[Cell]) -> list[Path]:
    """List the files that are named outside `data`, and the user's code."""
    paths = [part for cell in cells for part in _walk(cell.scenario) if isinstance(part, Path)]
    paths += [Path(file) for one in user_modules(cells) if (file := vars(one).get("__file__"))]
    return [
        file
        for path in dict.fromkeys(paths)
        for file in (sorted(path.iterdir()) if path.is_dir() else [path])
        if file.is_file()
    ]


def _resolved_yaml(document: Document, cells: list[Cell], dumps: list[dict[str, Any]]) -> str:
    """Write the scenario with its defaults filled in and its paths absolute, ready to run again."""
    resolved, sweep = dumps[0], document.sweep
    for key, values in sweep.items():
        pairs = zip(cells, dumps, strict=True)
        used = [*{id(cell.swept[key]): value_at(dump, key) for cell, dump in pairs}.values()]
        if all(isinstance(one, Path) for one in used):
            sweep[key] = list(dict.fromkeys(used))
        elif any(map(_is_object, _walk(values))) and all(isinstance(one, dict) for one in used):
            sweep[key] = used  # An object is written as the block that builds it.
        if key.endswith(".use"):  # One component's defaults are no options of the next.
            for holder in expand_key(resolved, key.removesuffix(".use")):
                resolved = with_value(resolved, holder, value_at(document.values, holder))
    plain = _plain({**resolved, "sweep": sweep}, str)
    return yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _labels(values: list[Any]) -> dict[int, Any]:
    """Label a swept key's values for the tables, by their ids. Equal labels are numbered."""
    labels = {id(value): _label(value) for value in values}
    counts = Counter(labels.values())
    return {
        key: f"{label} #{number}" if isinstance(label, str) and counts[label] > 1 else label
        for number, (key, label) in enumerate(labels.items(), 1)
    }


def _label(value: Any) -> str | float:
    """Leave a number or a text as it is, and write a list or a block as one line of YAML."""
    plain = _plain(value, str, _describe_object)
    if isinstance(plain, str | int | float):
        return plain
    text = yaml.safe_dump(plain, default_flow_style=True, sort_keys=False, width=2**30)
    return text.partition("\n")[0]


def _describe_object(built: Any) -> str:
    """Write an object as the call that makes it, with the short options that are not defaults."""
    if isinstance(built, BaseModel):
        options = {key: one for key, one in built if key in built.model_fields_set}
    else:
        held = getattr(built, "__dict__", {})
        options = {
            key: held[key]
            for key, parameter in inspect.signature(type(built).__init__).parameters.items()
            if key in held and not any(map(_is_object, _walk(held[key])))
            if _plain(held[key], str) != _plain(parameter.default, str)
        }
    texts = ((key, str(_label(one))) for key, one in options.items())
    shown = ", ".join(f"{key}={text}" for key, text in texts if len(text) <= _MAX_OPTION_SHOWN)
    return f"{type(built).__name__}({shown})"


def _is_object(value: Any) -> bool:
    return not isinstance(value, (*_SCALARS, Path, Mapping, list, tuple, np.ndarray, np.generic))


def _dump_object(built: Any) -> Any:
    return built.model_dump(by_alias=True) if isinstance(built, BaseModel) else repr(built)


def _plain(
    value: Any, write_path: Callable[[Path], str], write_object: Callable[[Any], Any] = _dump_object
) -> Any:
    """Turn a value into what JSON and YAML can hold."""
    if _is_object(value):
        value = write_object(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(one, write_path, write_object) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(one, write_path, write_object) for one in value]
    return write_path(value) if isinstance(value, Path) else value
