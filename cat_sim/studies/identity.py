"""What a run is made of, so that a folder can tell the same run from a changed one."""

import hashlib
import json
import sys
from collections.abc import Iterator, Mapping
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


def identify(document: Document, cells: list[Cell]) -> Identity:
    dumps = [cell.scenario.model_dump(by_alias=True) for cell in cells]
    hashes = _input_hashes(cells)
    # Files count by their content, so that a study can move to another folder and still resume.
    content = [_plain(dumps, lambda path: path.name), [*hashes.values()], [*document.sweep]]
    content += [state_digest(part) for part in _users_parts(cells)]
    return Identity(
        name=document.name,
        title=cells[0].scenario.title or document.name,
        study=cells[0].scenario.study,
        cells=[_columns(cell.swept) for cell in cells],
        scenario=_resolved(document, dumps),
        data=hashes,
        fingerprint=hashlib.sha256(json.dumps(content).encode()).hexdigest(),
        inputs=input_files(document, cells),
    )


def input_files(document: Document, cells: list[Cell]) -> tuple[Path, ...]:
    """Every file that a scenario reads, its own included."""
    data = [value for cell in cells for _, value in cell.scenario.data]
    named = [part for part in _parts(data) if isinstance(part, Path)]
    return (Path(document.origin), *dict.fromkeys(named), *_other_files(cells))


def user_modules(cells: list[Cell]) -> list[ModuleType]:
    """The modules that the user's own strategies and models come from."""
    names = sorted({type(part).__module__ for part in _users_parts(cells)})
    return [sys.modules[name] for name in names if name in sys.modules]


def _users_parts(cells: list[Cell]) -> list[Any]:
    ours = {"cat_sim", "pandas", "numpy", *sys.stdlib_module_names}
    parts = (part for cell in cells for part in _parts(cell.scenario))
    return [part for part in parts if type(part).__module__.partition(".")[0] not in ours]


def _parts(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, BaseModel) and not isinstance(value, DataSource):
        value = dict(value)
    if isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _parts(inner)


def _input_hashes(cells: list[Cell]) -> dict[str, str]:
    hashes = {}
    for data in {source_key(cell.scenario.data): cell.scenario.data for cell in cells}.values():
        for key, digest in data.hashes().items():
            given = getattr(data, key, None)
            name = f"{key} {digest[:8]}" if isinstance(given, pd.DataFrame) else str(given or key)
            hashes[name] = digest
    return hashes | {str(file): sha256(file) for file in _other_files(cells)}


def _other_files(cells: list[Cell]) -> list[Path]:
    """The files that are named outside `data`, and the user's code."""
    paths = [part for cell in cells for part in _parts(cell.scenario) if isinstance(part, Path)]
    paths += [
        Path(file) for module in user_modules(cells) if (file := vars(module).get("__file__"))
    ]
    return [
        file
        for path in dict.fromkeys(paths)
        for file in (sorted(path.iterdir()) if path.is_dir() else [path])
        if file.is_file()
    ]


def source_key(data: DataSource) -> str:
    """Equal for two `data` blocks of one scenario that read the same thing in the same way."""
    return repr(
        [(key, id(value) if isinstance(value, pd.DataFrame) else value) for key, value in data]
    )


def _resolved(document: Document, dumps: list[dict[str, Any]]) -> str:
    """The scenario with its defaults filled in and its paths made absolute. It runs as it is."""
    resolved, sweep = dumps[0], document.sweep
    for key in sweep:
        used = [value_at(dump, key) for dump in dumps]
        if all(isinstance(value, Path) for value in used):
            sweep[key] = list(dict.fromkeys(used))
        if key.endswith(".use"):  # One component's defaults are no options of the next.
            for holder in expand_key(resolved, key.removesuffix(".use")):
                resolved = with_value(resolved, holder, value_at(document.values, holder))
    plain = _plain({**resolved, "sweep": sweep}, str)
    return yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _columns(swept: dict[str, Any]) -> dict[str, Any]:
    """Swept values as cells of a table: a list or a component becomes its YAML."""
    return {
        key: value if isinstance(value, str | int | float) else _one_line(value)
        for key, value in _plain(swept, str).items()
    }


def _one_line(value: Any) -> str:
    text = yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=2**30)
    return text.partition("\n")[0]


def _plain(value: Any, spell_path: Any) -> Any:
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=True)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(inner, spell_path) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, spell_path) for inner in value]
    if isinstance(value, Path):
        return spell_path(value)
    return value if value is None or isinstance(value, str | int | float) else repr(value)
