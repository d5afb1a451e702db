"""A scenario's `data:` block, and the inputs that it stands for."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from cat_sim.arrays import Ints
from cat_sim.data.bank import Bank, correlation_matrix
from cat_sim.data.dataset import Dataset
from cat_sim.data.digests import sha256
from cat_sim.data.options import InputPath, Options
from cat_sim.data.pilot import pilot_answers
from cat_sim.data.pool import Coding, ItemPool
from cat_sim.data.public_datasets import DATASETS, load_dataset
from cat_sim.data.read_options import TableSource
from cat_sim.data.readers import ReadOptions, read_bank
from cat_sim.data.readers.answers.attempts import Attempts
from cat_sim.data.readers.answers.model_coding import dichotomize, pass_mark_from_zero
from cat_sim.data.readers.answers.read import read_responses
from cat_sim.data.readers.attributes import join_item_tables, join_student_table
from cat_sim.data.synthetic import synthetic_bank, synthetic_dataset, under_model, with_areas
from cat_sim.data.tables.files import Source, check_file
from cat_sim.data.tables.limits import MAX_CONCEPTS, MAX_VALUES
from cat_sim.draws import Draws
from cat_sim.errors import InputError, listing, note, suggestion

_Correlation = Annotated[float, Field(gt=-1, lt=1)]
_Entry = Annotated[float, Field(ge=-1, le=1.000001)]

_EXCLUSIVE = [
    ("dataset", "responses"),
    ("dataset", "synthetic"),
    ("responses", "synthetic"),
    ("bank", "synthetic"),
    ("bank", "qmatrix"),
    ("calibration", "responses"),
    ("calibration", "dataset"),
]


def _refuse_above_limit(what: str, cells: int) -> None:
    if cells > MAX_VALUES:
        raise ValueError(f"{what} is {cells:,}, above the limit of {MAX_VALUES:,}. Ask for fewer.")


class DrawnBank(Options):
    """A made-up bank, with one to three concepts an item."""

    items: int = Field(ge=1, le=2_000_000)
    """The number of items."""
    concepts: int = Field(default=1, ge=1, le=MAX_CONCEPTS)
    """The number of concepts."""
    categories: int | None = Field(default=None, ge=2, le=20)
    """The number of scores of each item: 5 by default, under `item_model: graded` or `gpcm`."""
    areas: int | None = Field(default=None, ge=1, le=10_000)
    """Deals the items evenly into content areas, as an attribute `area` with values from 1."""

    @model_validator(mode="after")
    def _every_concept_has_an_item(self) -> Self:
        if self.concepts > self.items:
            raise ValueError(
                f"{self.items} items are too few for {self.concepts} concepts. "
                "Raise `items` or lower `concepts`."
            )
        _refuse_above_limit("`items` times `concepts`", self.items * self.concepts)
        return self


class SyntheticData(DrawnBank):
    """Made-up answers to a made-up bank, which the models are fitted to."""

    students: int = Field(ge=2, le=20_000_000)
    """The number of students."""
    answers: int = Field(ge=1)
    """How many items each student answered."""
    covariate: float | None = Field(default=None, ge=-1, le=1)
    """Gives the students a column `covariate`, with this correlation with their overall ability."""

    @model_validator(mode="after")
    def _enough_items(self) -> Self:
        if self.answers > self.items:
            raise ValueError(
                f"a student cannot give {self.answers} answers to {self.items} items. "
                "`answers` counts one student's: lower it, or raise `items`."
            )
        _refuse_above_limit("`students` times `answers`", self.students * self.answers)
        _refuse_above_limit("`students` times `concepts`", self.students * self.concepts)
        return self


class Pilot(Options):
    """The made-up students on whom a true bank is calibrated."""

    students: int = Field(ge=2, le=20_000_000)
    """The number of students."""
    answers: int = Field(ge=1)
    """How many random items each student answers."""

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        _refuse_above_limit("`students` times `answers`", self.students * self.answers)
        return self


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a study works on."""

    dataset: Dataset | None
    """Recorded or made-up answers. Beside a known bank, the items are in the bank's order.

    With `data.calibration` they are the first replication's pilot.
    """
    bank: Bank | None
    """Known parameters, so that nothing is fitted."""
    generating: Bank | None
    """The truth: the bank behind made-up answers, or the known bank."""

    def with_new(self, items: Ints) -> "Inputs":
        """Make these items new, so that nothing is known of them but their concepts."""
        data = self.dataset and self.dataset.on_items(self.dataset.pool.with_new(items))
        bank, truth = (one and one.with_new(items) for one in (self.bank, self.generating))
        return Inputs(data, bank, truth)


class DataSource(ReadOptions):
    """Where the items and answers come from, and how their files are read."""

    dataset: str | None = Field(default=None, json_schema_extra={"enum": [*DATASETS, None]})
    """A public dataset, downloaded on first use."""
    responses: TableSource | None = None
    """A file of answers, or a DataFrame from Python."""
    qmatrix: TableSource | None = None
    """The concepts that each item of `responses` needs. Without it there is one concept."""
    synthetic: SyntheticData | None = None
    """The size of a made-up dataset."""
    bank: InputPath | DrawnBank | None = None
    """Known item parameters: a file, or the size of a made-up bank. Nothing is fitted."""
    calibration: Pilot | None = None
    """Makes `bank` the truth, which each replication calibrates anew on a pilot of this size."""
    correlation: float | list[list[float]] | None = None
    """Between the abilities of `bank` or `synthetic`: one number or a matrix.
    By default it is that of a bank that cat-sim wrote, and else 0."""

    @field_validator("dataset")
    @classmethod
    def _known_dataset(cls, name: str | None) -> str | None:
        if name is not None and name not in DATASETS:
            raise ValueError(f"there is no dataset '{name}'. {suggestion(name, DATASETS)}")
        return name

    @field_validator("bank", "correlation", mode="wrap")
    @classmethod
    def _validate_one_branch(cls, value: Any, _: Any, info: ValidationInfo) -> Any:
        # A union would report the errors of both of its branches.
        if info.field_name == "bank":
            branch: Any = DrawnBank if isinstance(value, Mapping | DrawnBank) else InputPath
        else:
            value = value.tolist() if isinstance(value, np.ndarray) else value
            branch = list[list[_Entry]] if isinstance(value, list | tuple) else _Correlation
        return TypeAdapter(branch | None).validate_python(value, context=info.context)

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        given = {key for key, value in self if value is not None}
        for first, second in _EXCLUSIVE:
            if {first, second} <= given:
                raise ValueError(f"`{first}` and `{second}` cannot go together. Remove one.")
        needs = [("qmatrix", {"responses"}), ("correlation", {"bank", "synthetic"})]
        needs += [("ability", {"bank"}), ("students", {"responses", "dataset", "synthetic"})]
        needs += [("calibration", {"bank"})]
        needs += [("scaling", {"bank"})] if self.scaling != 1 else []
        for key, others in needs:
            if key in given and not given & others:
                wanted = " or ".join(f"`{other}`" for other in sorted(others))
                raise ValueError(f"`{key}` has no use without {wanted}. Add that, or remove it.")
        if isinstance(size := self.synthetic or self.bank, DrawnBank):
            self._correlation(size.concepts)
            if (size.categories or 2) > 2 and self.item_model in (None, "2pl", "3pl"):
                raise ValueError("`categories` needs `item_model: graded` or `gpcm`. Add that.")
        return self

    @model_serializer(mode="wrap")
    def _without_blanks(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Write only the coding that was given, since a model's coding fills in the rest."""
        dumped, given = dump(self), self.model_fields_set
        return {
            name: value
            for name, value in dumped.items()
            if (name in given if name in vars(Coding()) else value not in (None, (), [], {}))
        }

    @property
    def has_answers(self) -> bool:
        return bool(self.dataset or self.synthetic) or self.responses is not None

    @property
    def is_empty(self) -> bool:
        return not self.has_answers and self.bank is None

    def load(self, draws: Draws, saved: ItemPool | None = None, ordered: bool = False) -> Inputs:
        """Read or draw the inputs.

        Responses are read with the coding of the bank, or else of the `saved` model's items. If
        `ordered`, they come with any order that their file gives them.
        """
        truth, dataset = self._load_bank(draws), None
        if self.responses is not None:
            dataset = self._load_responses(self.responses, truth, saved, ordered)
        elif truth is not None and (size := self.synthetic):
            dataset = synthetic_dataset(truth, size.students, size.answers, draws, size.covariate)
            dataset = join_student_table(dataset, self)
        elif self.dataset:
            dataset = join_student_table(self._load_named(self.dataset, truth), self)
        if truth is not None and truth.polytomous and self.pass_mark:
            truth, dataset = dichotomize(truth, dataset, pass_mark_from_zero(self, truth.coding))
        if truth is not None and self.calibration:
            return Inputs(self.pilot(truth, draws), None, truth)
        return Inputs(dataset, None if self.synthetic else truth, truth)

    def pilot(self, truth: Bank, draws: Draws) -> Dataset:
        """Draw one replication's answers for `calibration`."""
        assert self.calibration is not None
        students, answers = self.calibration.students, self.calibration.answers
        if answers > len(truth):
            raise InputError(
                f"a student cannot give {answers:,} answers to {len(truth):,} items. Lower it.",
                key="data.calibration.answers",
            )
        if twins := truth.pool.twin_concepts():
            raise InputError(
                f"no calibration can tell the concepts {listing(twins[0])} apart, because the same "
                "items need them. Give the bank items that need only one, or remove this key.",
                key="data.calibration",
            )
        return pilot_answers(truth, students, answers, draws, self.item_model)

    def hashes(self) -> dict[str, str]:
        """Return the SHA-256 of each input, under its key or a named dataset's file name."""
        hashes = dict(DATASETS[self.dataset].checksums) if self.dataset else {}
        for key, value in self:
            if isinstance(value, Path | pd.DataFrame):
                hashes[key] = _digest(value)
        return hashes

    def _load_bank(self, draws: Draws) -> Bank | None:
        """Read or draw the known bank, or the one behind synthetic answers."""
        size = self.synthetic or self.bank
        if isinstance(size, Path):
            bank = read_bank(size, self)
            if self.correlation is None:
                return bank
            return replace(bank, correlation=self._correlation(bank.dimensions))
        if size is None:
            return None
        bank = synthetic_bank(size.items, size.concepts, draws, self._correlation(size.concepts))
        if self.item_model:
            categories = size.categories or (5 if self.item_model in ("graded", "gpcm") else 2)
            bank = under_model(bank, self.item_model, categories, draws)
        if size.areas:
            bank = with_areas(bank, size.areas, draws)
        if self.ability:
            bank = replace(bank, mean=self.ability.mean, sd=self.ability.sd)
        return bank.with_details_of(join_item_tables(bank.pool, self))

    def _load_responses(
        self, responses: Source, bank: Bank | None, saved: ItemPool | None, ordered: bool
    ) -> Dataset:
        qmatrix = self.qmatrix if bank is None else bank.pool
        if isinstance(qmatrix, ItemPool) and saved is not None and not qmatrix.coding:
            qmatrix = replace(qmatrix, coding=saved.coding)
        # `load` cuts a polytomous bank together with its answers.
        options = self.model_copy(update={"pass_mark": None}) if bank and bank.polytomous else self
        attempts, everyone = read_responses(responses, qmatrix, options, saved, ordered)
        dataset = attempts.answered(everyone)
        if ordered and dataset.order is None and dataset.is_sparse:
            note(
                f"{attempts.source}: the order of the answers is unknown, so random ones are "
                "hidden from training. That spoils a fit if a platform chose the items adaptively. "
                "If a column tells the order, set `columns: {order: HEADER}`."
            )
        return dataset

    def _load_named(self, name: str, bank: Bank | None) -> Dataset:
        dataset = load_dataset(name)
        if bank is None:
            return replace(dataset, pool=join_item_tables(dataset.pool, self))
        answers, items = dataset.answers, dataset.pool.items
        attempts = Attempts(
            name, dataset.students, items, answers.student, answers.item, answers.correct
        )
        return attempts.dataset(bank.pool.including_new).on_items(bank.pool)

    def _correlation(self, concepts: int) -> Any:
        given = 0.0 if self.correlation is None else self.correlation
        if isinstance(given, list) and len({len(row) for row in given}) > 1:
            raise InputError("its rows differ in length. Give a square matrix.", key="correlation")
        return correlation_matrix(given, concepts)


def _digest(source: Path | pd.DataFrame) -> str:
    if isinstance(source, pd.DataFrame):
        digest = hashlib.sha256(repr(list(source.columns)).encode())
        digest.update(pd.util.hash_pandas_object(source).to_numpy().tobytes())
        return digest.hexdigest()
    check_file(source)
    return sha256(source)
