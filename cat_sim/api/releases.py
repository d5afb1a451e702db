"""A release on disk: `release.json`, the tracker as a saved model, and the strategy's own files."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from cat_sim.config.validation_errors import first_problem
from cat_sim.engine import Release, Strategy
from cat_sim.engine.exposure import ExposureTable
from cat_sim.engine.preparation import build_release
from cat_sim.errors import InputError
from cat_sim.models.store import load_model, model_files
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
    outputs = OutputFolder(Path(folder), "release")
    try:
        files = _release_files(release, folder)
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
        strategy, length = _build_strategy(content["strategy"], str(path)), int(content["length"])
        exposure: dict[str, Any] = {
            name: np.array(value) if isinstance(value, list) else value
            for name, value in (content["exposure"] or {}).items()
        }
        table = ExposureTable(**exposure) if exposure else None
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{path}: cut off, damaged or not a cat-sim release. {_ADVICE}") from error
    tracker = as_tracker(load_model(path.parent / _TRACKER).model)
    return replace(build_release(tracker, strategy, length), exposure=table)


def _release_files(release: Release, folder: str | Path) -> dict[str, bytes]:
    """Return the content of each file that `folder` is to hold."""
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

    # The tracker is the strategy's `model`, so that key is left out.
    strategy = release.strategy.model_copy(update={"model": None}).model_dump(by_alias=True)
    _build_strategy(strategy, "the strategy could not be built again, so it is not saved")
    table = release.exposure
    content = {
        "format_version": FORMAT_VERSION,
        "length": release.length,
        "strategy": strategy,
        "exposure": table and {one.name: getattr(table, one.name) for one in fields(table)},
    }
    content = json.loads(json.dumps(content, default=to_json))
    for name, data in model_files(release.tracker, release.tracker.pool).items():
        files[f"{_TRACKER}/{name}"] = data
    content["files"] = {name: _digest(data) for name, data in files.items()}
    return files | {DESCRIPTION: json.dumps(content).encode()}


def _build_strategy(values: Any, where: str) -> Strategy:
    try:
        return Strategy.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error, values).under('strategy')}") from error


def _file_resolver(folder: Path) -> Callable[[dict[str, Any]], Any]:
    """Return a JSON hook that turns each reference to a copied file into its path in `folder`."""
    return lambda entry: str(folder / entry[_FILE]) if entry.keys() == {_FILE} else entry


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
