"""The finished trials of a plan that is under way, from which an interrupted one resumes."""

import base64
import hashlib
import io
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.outputs import atomic_write
from cat_sim.runs.cells import CELLS

_ENTRY = re.compile(r"[0-9a-f]{32}\.json")


class Journal:
    """A JSON file for each entry, which may hold plain values, arrays, tables and `classes`."""

    def __init__(self, run: Path, fingerprint: str, classes: Iterable[type]) -> None:
        self._folder, self._fingerprint = _folder(run), fingerprint
        self._classes = {one.__name__: one for one in classes}

    def read(self, key: str) -> Any:
        """Read an entry. If it is missing or damaged, return None, so that its work is redone."""
        try:
            return json.loads(self._path(key).read_bytes(), object_hook=self._decode)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write(self, key: str, value: Any) -> None:
        self._folder.mkdir(exist_ok=True)
        with atomic_write(self._path(key)) as draft:
            draft.write_text(json.dumps(self._encode(value)), encoding="utf-8")

    def _path(self, key: str) -> Path:
        digest = hashlib.sha256(f"{self._fingerprint} {key}".encode()).hexdigest()
        return self._folder / f"{digest[:32]}.json"

    def _encode(self, value: Any) -> Any:
        """Encode a value for JSON. Every object has one key, which says what it stands for."""
        if type(value) in self._classes.values():
            return {type(value).__name__: self._encode(_fields_of(value))}
        match value:
            case list():
                return [self._encode(one) for one in value]
            case tuple():
                return {"tuple": self._encode([*value])}
            case dict():
                return {"dict": self._encode([*value.items()])}
            case pd.DataFrame():
                return {"table": base64.b64encode(value.to_parquet(index=False)).decode()}
            case np.ndarray():
                return {"array": [value.tolist(), value.dtype.str]}
        return value.item() if isinstance(value, np.generic) else value

    def _decode(self, stored: dict[str, Any]) -> Any:
        [(kind, parts)] = stored.items()
        match kind:
            case "tuple":
                return tuple(parts)
            case "dict":
                return dict(parts)
            case "table":
                return pd.read_parquet(io.BytesIO(base64.b64decode(parts)))
            case "array":
                return np.array(*parts)
        return self._classes[kind](**parts)


def remove_journal(run: Path) -> None:
    """Remove the entries. Anything else in their folder is the user's, and stays."""
    for file in _folder(run).glob("*.json"):
        if _ENTRY.fullmatch(file.name):
            file.unlink()
    with suppress(OSError):
        _folder(run).rmdir()


def _fields_of(record: Any) -> dict[str, Any]:
    """Return the fields of a dataclass, a named tuple or a pydantic model."""
    if is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in fields(record)}
    return record._asdict() if hasattr(record, "_asdict") else record.model_dump(by_alias=True)


def _folder(run: Path) -> Path:
    return run / CELLS / "trials"
