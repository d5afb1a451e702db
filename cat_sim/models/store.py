"""A fitted model on disk: `model.json` describes it, and a safetensors file holds its tables."""

import hashlib
import json
import re
from contextlib import ExitStack
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.bank import Bank
from cat_sim.data.pool import Coding, ItemPool, Passages
from cat_sim.errors import InputError
from cat_sim.models.baselines.newcomers import (
    ClosestStudent,
    ConvolvedStudent,
    EstimatedStudent,
    MeanStudent,
)
from cat_sim.models.gdina.fitted import FitStatistics, FittedGDINA
from cat_sim.models.gdm import FittedGDM
from cat_sim.models.gdm.regression import Covariate, Regression
from cat_sim.models.icdm.aggregators import Aggregator
from cat_sim.models.icdm.monotone import MonotoneICDM
from cat_sim.models.icdm.paper import GraphEncoder
from cat_sim.models.icdm.signed import Factors, SignedICDM
from cat_sim.models.icdm.tracker import FittedICDM
from cat_sim.models.naive import FittedItemMean, FittedRandomGuess
from cat_sim.models.neural.fitted import ConceptHead, DINAHead, EmbeddingModel, MIRTHead, NeuralHead
from cat_sim.outputs import atomic_write
from cat_sim.protocols import Diagnoser

DESCRIPTION = "model.json"
FORMAT_VERSION = 3
"""Raise it whenever a field of one of `PARTS` changes. Those added since format 1 have defaults."""

PARTS: dict[str, type] = {
    "gdm": FittedGDM,
    "regression": Regression,
    "covariate": Covariate,
    "gdina": FittedGDINA,
    "gdina_likelihood": FitStatistics,
    "icdm": MonotoneICDM,
    "fitted_icdm": FittedICDM,
    "signed_icdm": SignedICDM,
    "factors": Factors,
    "random": FittedRandomGuess,
    "item_mean": FittedItemMean,
    "encoded": EmbeddingModel,
    "graph_encoder": GraphEncoder,
    "aggregator": Aggregator,
    "convolved_student": ConvolvedStudent,
    "mean_student": MeanStudent,
    "closest_student": ClosestStudent,
    "estimated_student": EstimatedStudent,
    "neural_head": NeuralHead,
    "concept_head": ConceptHead,
    "dina_head": DINAHead,
    "mirt_head": MIRTHead,
    "answers": Answers,
    "bank": Bank,
    "qmatrix": ItemPool,
    "attributes": Attributes,
    "passages": Passages,
    "coding": Coding,
}
"""The only classes that loading builds, under the names that the file gives them."""

_PART_NAMES = {part: name for name, part in PARTS.items()}
_OPENING = re.compile(rb'\{\s*"sha256": "([0-9a-f]{64})"')
_CURE = "Copy the whole folder again, or fit the model anew with `cat-sim fit`."

_Tables = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class SavedModel:
    name: str
    """As a scenario names the model, such as `icdm`."""
    model: Diagnoser
    qmatrix: ItemPool
    """The items and concepts, in the order in which the model numbers them, and their coding."""


def save_model(model: Diagnoser, qmatrix: ItemPool, folder: str | Path) -> None:
    """Write a fitted built-in model. A model already in `folder` stays whole until this one is.

    `qmatrix` is that of the dataset which the model was fitted to. It has the items' ids, and the
    coding that the answers were read with, so `diagnoses` reads new answers in the same way.
    """
    folder, files = Path(folder), model_files(model, qmatrix)
    try:
        earlier = files_of_model_in(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as drafts:  # Which puts them in place in the opposite order.
            for name in reversed(files):
                drafts.enter_context(atomic_write(folder / name)).write_bytes(files[name])
        for name in earlier - files.keys():
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{folder}: cannot save the model here ({error.strerror}). Choose another folder."
        ) from error


def model_files(model: Diagnoser, qmatrix: ItemPool) -> dict[str, bytes]:
    """Name -> content. The description is last: replacing it switches to the new tables."""
    tables: _Tables = {}
    parts = {"model": _encode(model, "model", tables), "qmatrix": _encode(qmatrix, "q", tables)}
    name = (
        model.name if isinstance(model, EmbeddingModel | FittedICDM) else _PART_NAMES[type(model)]
    )
    content = {"format_version": FORMAT_VERSION, "name": name, **parts}
    packed = safetensors.numpy.save(tables)
    checksum = _checksum(content, packed)
    description = json.dumps({"sha256": checksum, **content}, indent=1).encode()
    return {_tables_name(checksum): packed, DESCRIPTION: description}


def files_of_model_in(folder: Path) -> set[str]:
    """The names of a saved model's files, if there is one. Refuses another program's model.json."""
    if not (path := folder / DESCRIPTION).exists():
        return set()
    if opening := _OPENING.match(path.read_bytes()):
        return {DESCRIPTION, _tables_name(opening[1].decode())}
    raise InputError(
        f"{path}: cat-sim did not write this file, and the model would replace it. "
        "Move it away, or name another folder."
    )


def load_model(folder: str | Path) -> SavedModel:
    """Read what `save_model` wrote. It needs no torch, and runs nothing from the files."""
    path = Path(folder) / DESCRIPTION
    if not path.is_file():
        raise InputError(
            f"{folder}: no saved model, as there is no {DESCRIPTION} in it. "
            "Name the folder that `cat-sim fit --out` wrote."
        )
    try:
        content = json.loads(path.read_bytes())
        version, checksum = int(content["format_version"]), str(content.pop("sha256", ""))
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path}: cut off, damaged or not a cat-sim model. {_CURE}") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: saved by a newer cat-sim, in format {version}, and this one reads up to "
            f"format {FORMAT_VERSION}. Upgrade cat-sim, or fit the model anew."
        )
    tables_path = path.parent / _tables_name(checksum)
    try:
        packed = tables_path.read_bytes()
    except OSError as error:
        raise InputError(f"{tables_path}: missing or unreadable. {_CURE}") from error
    if _checksum(content, packed) != checksum:
        raise InputError(
            f"{folder}: the checksum does not match, so {DESCRIPTION} or {tables_path.name} "
            f"is cut off or damaged. {_CURE}"
        )
    tables = safetensors.numpy.load(packed)
    model, qmatrix = _decode(content["model"], tables), _decode(content["qmatrix"], tables)
    return _migrated(SavedModel(content["name"], model, qmatrix))


def _migrated(saved: SavedModel) -> SavedModel:
    """An earlier format, as today's. A field that it lacks, such as the coding, has its default."""
    if isinstance(saved.model, MonotoneICDM):  # Format 1 kept it without its pool.
        return SavedModel(saved.name, FittedICDM(saved.model, saved.qmatrix), saved.qmatrix)
    return saved


def _tables_name(checksum: str) -> str:
    return f"tables-{checksum[:12]}.safetensors"


def _checksum(content: dict[str, Any], packed: bytes) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode() + packed).hexdigest()


def _encode(value: Any, place: str, tables: _Tables) -> Any:
    """JSON for `value`, whose arrays of numbers go into `tables`."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [_encode(entry, f"{place}.{number}", tables) for number, entry in enumerate(value)]
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"labels": value.tolist()}
        tables[place] = np.ascontiguousarray(value)
        return {"table": place}
    if type(value) not in _PART_NAMES:
        raise InputError(f"Cannot save a {type(value).__name__}. Fit one of the built-in models.")
    names = [field.name for field in fields(value)]
    encoded = {name: _encode(getattr(value, name), f"{place}.{name}", tables) for name in names}
    return {"part": _PART_NAMES[type(value)], "fields": encoded}


def _decode(value: Any, tables: _Tables) -> Any:
    match value:
        case list():
            return tuple(_decode(entry, tables) for entry in value)
        case {"labels": labels}:
            return np.array(labels, object)
        case {"table": place}:
            return tables[place]
        case {"part": part, "fields": encoded}:
            return PARTS[part](**{name: _decode(entry, tables) for name, entry in encoded.items()})
    return value
