"""What a saved model does for real students: diagnoses, and worksheets."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cat_sim.arrays import NO_ITEM, Floats, Labels, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.read_options import DEFAULTS
from cat_sim.data.readers import ReadOptions, read_bank, read_dataset
from cat_sim.data.readers.answers.model_coding import dichotomize, pass_mark_from_zero
from cat_sim.data.tables.files import Source
from cat_sim.draws import Draws
from cat_sim.errors import InputError, listing, note
from cat_sim.models import GDM, SavedModel, load_model
from cat_sim.models.gdm import FittedGDM
from cat_sim.protocols import View
from cat_sim.selection import InitialD
from cat_sim.tracking import Belief


def open_model(path: str | Path, options: ReadOptions = DEFAULTS) -> SavedModel:
    """Open a folder that `cat-sim fit` wrote, or a file of known item parameters as a GDM."""
    path = Path(path)
    if not path.is_file() or path.name == "model.json":
        return load_model(path.parent if path.is_file() else path)
    try:
        bank = read_bank(path, options)
    except InputError as error:
        raise error.with_advice("The model, or bank, comes before the responses.") from None
    if np.count_nonzero(bank.correlation) == bank.dimensions > 1:
        note(f"{path} holds no correlations, so the concepts are taken as unrelated.")
    return SavedModel("gdm", GDM().using(bank), bank.pool)


def diagnoses(
    saved: SavedModel, responses: Source, *, options: ReadOptions = DEFAULTS, ability: bool = False
) -> pd.DataFrame:
    """Diagnose students with a saved model, which is not trained again.

    Args:
        saved: The model, from `load_model`.
        responses: A file or a DataFrame of answers.
        options: How to read them. The model's own coding fills in what these do not say.
        ability: For a GDM, add the columns `estimate.CONCEPT` and `standard_error.CONCEPT`.

    Returns:
        A row for each student, with `student` and a column of mastery for each concept.

    Example:
        >>> import pandas as pd
        >>> bank = cat_sim.Bank.of(slopes=[1, 1, 1], intercepts=[-1, 0, 1], items=["a", "b", "c"])
        >>> cat_sim.save_model(cat_sim.GDM().using(bank), bank.pool, "model")
        >>> marks = pd.DataFrame({"student": ["ann", "bo"], "a": [1, 0], "b": [1, 0], "c": [1, 1]})
        >>> table = cat_sim.diagnoses(cat_sim.load_model("model"), marks)
        >>> table.round(1).to_numpy().tolist()
        [['ann', 0.7], ['bo', 0.4]]
    """
    model, concepts = saved.model, saved.pool.concepts
    if ability and not isinstance(model, FittedGDM):
        raise InputError(
            f"--ability: a saved {saved.name} has no scale of ability. Leave it out, or fit a gdm."
        )
    if isinstance(model, FittedGDM):
        model, data = _read_for_gdm(model, saved, responses, options)
        columns = _gdm_columns(model, data)
    else:
        data = read_dataset(responses, saved.pool, options)
        columns = [model.mastery(data.answers)]
    if len(silent := data.students[data.answers.counts == 0]):
        note(f"With no answers, these students get a typical mastery: {listing(silent)}.")
    names = [*concepts, *ability_columns(concepts)] if ability else concepts
    table = pd.DataFrame(np.hstack(columns if ability else columns[:1]), columns=names)
    table.insert(0, "student", data.students, allow_duplicates=True)
    return table


def ability_columns(concepts: Labels) -> list[str]:
    """Name the columns that `ability` adds to a table of diagnoses."""
    return [f"{kind}.{concept}" for kind in ("estimate", "standard_error") for concept in concepts]


def _read_for_gdm(
    model: FittedGDM, saved: SavedModel, responses: Source, options: ReadOptions
) -> tuple[FittedGDM, Dataset]:
    """Read the answers, and adapt the GDM to the options `pass_mark` and `ability`."""
    bank = model.bank
    if bank.polytomous and options.pass_mark:
        data = read_dataset(responses, saved.pool, options.model_copy(update={"pass_mark": None}))
        bank, cut = dichotomize(bank, data, pass_mark_from_zero(options, saved.pool.coding))
        data = cut or data
    else:
        data = read_dataset(responses, saved.pool, options)
    if options.ability:
        if model.regression:
            raise InputError(
                "`ability`: this model's priors come from its covariates. Remove it.",
                option="ability",
            )
        bank = replace(bank, mean=options.ability.mean, sd=options.ability.sd)
    return replace(model, bank=bank), data


def _gdm_columns(model: FittedGDM, data: Dataset) -> list[Floats]:
    """Compute the mastery, the estimates and the standard errors, each (students, concepts)."""
    covariates = data.covariates if model.covariates_in_score else None
    if model.regression and model.covariates_in_score and covariates is None:
        names = listing(one.name for one in model.regression.covariates)
        note(
            f"The model uses the covariates {names}. Without a table of them as `students`, "
            "everyone gets the population's prior."
        )
    columns = np.empty((3, len(data.answers), model.bank.dimensions))
    for rows in blocks(len(data.answers), len(model.bank) + model.bank.dimensions**2):
        theirs = None if covariates is None else covariates.take(rows)
        posterior = model.posterior(data.answers.take(rows), theirs)
        columns[:, rows] = model.mastery_from(posterior), posterior.mean, posterior.error
    return [*columns]


def worksheets(
    saved: SavedModel,
    k: int,
    *,
    responses: Source | None = None,
    students: Sequence[str] | None = None,
    count: int = 1,
    seed: int = 0,
    options: ReadOptions = DEFAULTS,
) -> pd.DataFrame:
    """Draw worksheets of diverse items with InitialD, as `cat-sim worksheet` does.

    Args:
        saved: The model whose items are drawn, from `load_model`.
        k: How many items a worksheet has.
        responses: A file or a DataFrame of earlier answers. Each student in it then gets
            worksheets of their own, with items that are new to them.
        students: The ids of the students of `responses` who get some. By default all do.
        count: How many worksheets to draw, or how many for each student.
        seed: The seed of the draws.
        options: How to read `responses`.

    Returns:
        A row for each item on a worksheet, with `worksheet`, `position`, `item` and `concepts`.
        With `responses`, the first column is `student`.

    Example:
        >>> bank = cat_sim.Bank.of(slopes=np.ones(20), intercepts=np.linspace(-2, 2, 20))
        >>> cat_sim.save_model(cat_sim.GDM().using(bank), bank.pool, "model")
        >>> sheets = cat_sim.worksheets(cat_sim.load_model("model"), k=3, count=2)
        >>> sheets["worksheet"].tolist()
        [1, 1, 1, 2, 2, 2]
    """
    # A model without slopes still knows which concepts each item needs.
    bank = saved.model.bank if isinstance(saved.model, FittedGDM) else Bank.from_pool(saved.pool)
    if not 1 <= k <= len(bank):
        raise InputError(f"-k: the model has only {len(bank):,} items. Ask for 1 to that many.")
    ids, seen = _earlier_answers(saved, responses, students, options)
    owners = np.repeat(np.arange(len(seen)), count)
    # Draws are keyed by id, so that a student's sheets do not depend on who else gets some.
    keys = np.array([0] if ids is None else [zlib.crc32(one.encode()) for one in ids])
    draws = Draws(seed).of("worksheet", keys[owners]).fork(np.tile(np.arange(count), len(seen)))
    sheets = np.empty((len(owners), k), np.int32)
    for rows in blocks(len(owners), len(bank)):
        items, correct = seen.take(owners[rows]).table()
        prior = np.broadcast_to(bank.covariance, (len(items), *bank.correlation.shape))
        view = View(bank, Belief(np.full(prior.shape[:2], bank.mean), prior), items, correct)
        sheets[rows] = InitialD().choose(view, k, draws.take(rows))

    row, place = np.nonzero(sheets != NO_ITEM)
    chosen = sheets[row, place]
    concepts = {item: ", ".join(bank.concepts[bank.pool.needs[item]]) for item in set(chosen)}
    table = pd.DataFrame(
        {
            "worksheet": row % count + 1,
            "position": place + 1,
            "item": bank.items[chosen],
            "concepts": [concepts[item] for item in chosen],
        }
    )
    if ids is not None:
        table.insert(0, "student", ids[owners[row]])
        if len(short := ids[len(bank) - seen.counts < k]):
            note(f"These students have fewer than {k} unseen items left: {listing(short)}.")
    return table


def _earlier_answers(
    saved: SavedModel,
    responses: Source | None,
    students: Sequence[str] | None,
    options: ReadOptions,
) -> tuple[Labels | None, Answers]:
    """Return the students' ids and answers, or without `responses` one student who has neither."""
    if responses is None:
        if students:
            raise InputError("--student: it has no use without --responses. Add that.")
        return None, Answers.none(1)
    data = read_dataset(responses, saved.pool, options)
    if students:
        rows = pd.Index(data.students).get_indexer(students)
        if unknown := [one for one, row in zip(students, rows, strict=True) if row < 0]:
            raise InputError(
                f"--student: the responses have no {listing(unknown)}. "
                f"Use their ids, such as {listing(data.students[:3])}."
            )
        data = data.take(rows)
    return data.students, data.answers
