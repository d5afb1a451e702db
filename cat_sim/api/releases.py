"""A release on disk: `release.json`, the tracker as a saved model, and the strategy's own files."""

import hashlib
import json
import tempfile
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from cat_sim.engine import Release, Strategy
from cat_sim.engine.exposure import ExposureTable
from cat_sim.engine.preparation import build_release
from cat_sim.errors import InputError
from cat_sim.models import load_model, save_model
from cat_sim.outputs import OutputFolder
from cat_sim.tracking import as_tracker

FORMAT_VERSION = 1
DESCRIPTION = "release.json"
_TRACKER = "tracker"
_FILE = "$file"
_ADVICE = "Copy the whole folder again, or save the release anew."


def save_release(release: Release, folder: str | Path) -> None:
    """Write all that a `Session` needs to a folder, without any pickle.

    That is the model, the strategy, its exposure table, and copies of the files that the strategy
    reads. A release that is already in the folder stays until the new one is whole.

    Args:
        release: What `prepare_release` gave. Its tracker must be a built-in one.
        folder: Where to write it.

    Raises:
        InputError: If the release has a part that cannot be saved, or the folder cannot be written.

    Example:
        >>> bank = cat_sim.Bank.of(slopes=np.ones(20), intercepts=np.linspace(-2, 2, 20))
        >>> strategy = cat_sim.Strategy(then="d_rule", stop={"length": 5})
        >>> release = cat_sim.prepare_release(cat_sim.GDM().using(bank), strategy)
        >>> cat_sim.save_release(release, "release")
        >>> cat_sim.load_release("release").length
        5
    """
    files: dict[str, bytes] = {}

    def to_json(value: Any) -> Any:
        """Turn an array into a list, and a path into a reference to a copy of its file."""
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if not isinstance(value, Path):
            raise InputError(
                f"{folder}: an option of the strategy is a {type(value).__name__}, which cannot be "
                "saved. Keep only numbers, text and lists of them in its options."
            )
        name = f"files/{len(files) + 1}-{value.name}"
        files[name] = value.read_bytes()
        return {_FILE: name}

    table = release.exposure
    content = {
        "format_version": FORMAT_VERSION,
        "length": release.length,
        "strategy": _dump_strategy(release.strategy),
        "exposure": table and {one.name: getattr(table, one.name) for one in fields(table)},
    }
    outputs = OutputFolder(Path(folder), "release")
    try:
        content = json.loads(json.dumps(content, default=to_json))
        with tempfile.TemporaryDirectory() as scratch:
            save_model(release.tracker, release.tracker.pool, scratch)
            files |= {f"{_TRACKER}/{one.name}": one.read_bytes() for one in Path(scratch).iterdir()}
        content["files"] = {name: _digest(data) for name, data in files.items()}
        files[DESCRIPTION] = json.dumps(content).encode()
        with outputs.updating() as update:
            update.remove(outputs.own_files())
            for name, data in files.items():
                update.draft(name).write_bytes(data)
    except OSError as error:
        raise InputError(
            f"{error.filename or folder}: the release cannot be saved ({error.strerror}). Check "
            "the strategy's files, or choose another folder."
        ) from error


def load_release(folder: str | Path) -> Release:
    """Read what `save_release` wrote.

    Like a scenario, a release imports any plug-in that it names, so load only those that you trust.

    Args:
        folder: The release's folder.

    Returns:
        The release, which gives the same tests as the one that was saved.

    Raises:
        InputError: If a file is missing or changed, or a newer cat-sim wrote it.
    """
    path = Path(folder).resolve() / DESCRIPTION
    if not path.is_file():
        raise InputError(
            f"{folder}: no saved release, as there is no {DESCRIPTION} in it. "
            "Name the folder that `save_release` wrote."
        )
    try:
        content = json.loads(path.read_bytes(), object_hook=_file_resolver(path.parent))
        if (version := int(content["format_version"])) > FORMAT_VERSION:
            raise InputError(
                f"{path}: saved by a newer cat-sim, in format {version}. Upgrade cat-sim."
            )
        for name, digest in content["files"].items():
            if not (file := path.parent / name).is_file() or _digest(file.read_bytes()) != digest:
                raise InputError(f"{file}: missing or changed. {_ADVICE}")
        strategy, length = Strategy.model_validate(content["strategy"]), int(content["length"])
        exposure: dict[str, Any] = {
            name: np.array(value) if isinstance(value, list) else value
            for name, value in (content["exposure"] or {}).items()
        }
        table = ExposureTable(**exposure) if exposure else None
    except InputError:
        raise
    except ValidationError as error:
        raise InputError(f"{path}: {_first_problem(error)}") from error
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{path}: cut off, damaged or not a cat-sim release. {_ADVICE}") from error
    tracker = as_tracker(load_model(path.parent / _TRACKER).model)
    return replace(build_release(tracker, strategy, length), exposure=table)


def _dump_strategy(strategy: Strategy) -> dict[str, Any]:
    """Write a strategy as a scenario would, without its `model`: the tracker is that model."""
    dumped = strategy.model_copy(update={"model": None}).model_dump(by_alias=True)
    try:
        Strategy.model_validate(dumped)
    except ValidationError as error:
        raise InputError(
            f"the strategy could not be built again, so it is not saved: {_first_problem(error)}"
        ) from error
    return dumped


def _first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    place = ".".join(map(str, ("strategy", *first["loc"])))
    return f"{place}: {first.get('ctx', {}).get('error', first['msg'])}"


def _file_resolver(folder: Path) -> Callable[[dict[str, Any]], Any]:
    """Return a JSON hook that turns each reference to a copied file into its path in `folder`."""
    return lambda entry: str(folder / entry[_FILE]) if entry.keys() == {_FILE} else entry


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
