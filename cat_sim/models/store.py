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
from cat_sim.models.icdm.monotone import MonotoneICDM
from cat_sim.models.icdm.paper import Aggregator, GraphEncoder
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

RENAMED_FIELDS = {("icdm", "damping"): "doubt"}
"""(part, field) -> the field's name in the file, where the code has come to call it otherwise."""

_PART_NAMES = {part: name for name, part in PARTS.items()}
_CHECKSUM_FIRST = re.compile(rb'\{\s*"sha256": "([0-9a-f]{64})"')
_ADVICE = "Copy the whole folder again, or fit the model anew with `cat-sim fit`."

_Tables = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class SavedModel:
    """A fitted model that was read from disk, with the items that it knows.

    Attributes:
        name: What a scenario calls the model, such as `icdm`.
        model: The fitted model.
        pool: The items and concepts in the order in which the model numbers them, and the coding
            of their answers. It is also called `qmatrix`.
    """

    name: str
    model: Diagnoser
    pool: ItemPool

    @property
    def qmatrix(self) -> ItemPool:
        """The same as `pool`."""
        return self.pool


def save_model(model: Diagnoser, qmatrix: ItemPool, folder: str | Path) -> None:
    """Write a fitted model to a folder. One that is already there stays until this one is whole.

    Args:
        model: A fitted built-in model.
        qmatrix: The item pool of the dataset that it was fitted to. This has the items' ids and the
            coding of the answers, so that `diagnoses` reads new answers in the same way.
        folder: Where to write it.

    Raises:
        InputError: If the model is not a built-in one, or the folder cannot be written.

    Example:
        >>> bank = cat_sim.Bank.of(slopes=[1, 1], intercepts=[0, 1], items=["a", "b"])
        >>> cat_sim.save_model(cat_sim.GDM().using(bank), bank.pool, "model")
        >>> saved = cat_sim.load_model("model")
        >>> saved.name, saved.pool.items.tolist()
        ('gdm', ['a', 'b'])
    """
    folder, files = Path(folder), model_files(model, qmatrix)
    try:
        earlier = files_of_model_in(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as drafts:  # It puts the files in place in the opposite order.
            for name in reversed(files):
                drafts.enter_context(atomic_write(folder / name)).write_bytes(files[name])
        for name in earlier - files.keys():
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{folder}: cannot save the model here ({error.strerror}). Choose another folder."
        ) from error


def model_files(model: Diagnoser, pool: ItemPool) -> dict[str, bytes]:
    """Return each file's content. The description is last, as it switches to the new tables."""
    tables: _Tables = {}
    parts = {"model": _encode(model, "model", tables), "qmatrix": _encode(pool, "q", tables)}
    name = getattr(model, "name", _PART_NAMES[type(model)])
    content = {"format_version": FORMAT_VERSION, "name": name, **parts}
    packed = safetensors.numpy.save(tables)
    checksum = _checksum(content, packed)
    description = json.dumps({"sha256": checksum, **content}, indent=1).encode()
    return {_tables_name(checksum): packed, DESCRIPTION: description}


def files_of_model_in(folder: Path) -> set[str]:
    """Name the files of the model in a folder, if any. Refuse another program's model.json."""
    if not (path := folder / DESCRIPTION).exists():
        return set()
    if start := _CHECKSUM_FIRST.match(path.read_bytes()):
        return {DESCRIPTION, _tables_name(start[1].decode())}
    raise InputError(
        f"{path}: cat-sim did not write this file, and the model would replace it. "
        "Move it away, or name another folder."
    )


def load_model(folder: str | Path) -> SavedModel:
    """Read what `save_model` or `cat-sim fit` wrote, in this release or an earlier one.

    It needs no torch, and runs no code from the files.

    Args:
        folder: The model's folder.

    Returns:
        The fitted model, with its name and its items.

    Raises:
        InputError: If a file is missing or damaged, or a newer cat-sim wrote it.
    """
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
        raise InputError(f"{path}: cut off, damaged or not a cat-sim model. {_ADVICE}") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: saved by a newer cat-sim, in format {version}, and this one reads up to "
            f"format {FORMAT_VERSION}. Upgrade cat-sim, or fit the model anew."
        )
    tables_path = path.parent / _tables_name(checksum)
    try:
        packed = tables_path.read_bytes()
    except OSError as error:
        raise InputError(f"{tables_path}: missing or unreadable. {_ADVICE}") from error
    if _checksum(content, packed) != checksum:
        raise InputError(
            f"{folder}: the checksum does not match, so {DESCRIPTION} or {tables_path.name} "
            f"is cut off or damaged. {_ADVICE}"
        )
    tables = safetensors.numpy.load(packed)
    model, pool = _decode(content["model"], tables), _decode(content["qmatrix"], tables)
    return _migrate(SavedModel(content["name"], model, pool))


def _migrate(saved: SavedModel) -> SavedModel:
    """Bring a model of an earlier format up to date. A field that it lacks has its default."""
    if isinstance(saved.model, MonotoneICDM):  # Format 1 kept it without its pool.
        return SavedModel(saved.name, FittedICDM(saved.model, saved.pool), saved.pool)
    return saved


def stored_fields(part: str) -> dict[str, str]:
    """Map the name in the file of each of a part's fields to its name in the code."""
    names = [field.name for field in fields(PARTS[part])]
    return {RENAMED_FIELDS.get((part, name), name): name for name in names}


def _tables_name(checksum: str) -> str:
    return f"tables-{checksum[:12]}.safetensors"


def _checksum(content: dict[str, Any], packed: bytes) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode() + packed).hexdigest()


def _encode(value: Any, place: str, tables: _Tables) -> Any:
    """Turn a value into JSON, and put its arrays of numbers into `tables` under their places."""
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
    part = _PART_NAMES[type(value)]
    encoded = {
        key: _encode(getattr(value, name), f"{place}.{key}", tables)
        for key, name in stored_fields(part).items()
    }
    return {"part": part, "fields": encoded}


def _decode(value: Any, tables: _Tables) -> Any:
    match value:
        case list():
            return tuple(_decode(entry, tables) for entry in value)
        case {"labels": labels}:
            return np.array(labels, object)
        case {"table": place}:
            return tables[place]
        case {"part": part, "fields": encoded}:
            names = stored_fields(part)
            return PARTS[part](**{names[key]: _decode(one, tables) for key, one in encoded.items()})
    return value
