"""The work of `cat-sim fit`: a saved model, and for a GDM its bank and the evidence for it."""

import io
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from cat_sim.cli.exits import say
from cat_sim.cli.terminal import print_text, progress_bar
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool, merged_attributes
from cat_sim.data.readers import ReadOptions, read_bank, write_bank
from cat_sim.data.readers.answers.model_coding import dichotomize, pass_mark_from_zero
from cat_sim.data.readers.answers.read import read_responses
from cat_sim.data.readers.attributes import join_item_tables
from cat_sim.data.safe_csv import write_csv
from cat_sim.draws import Draws
from cat_sim.errors import InputError, collect_notes, listing, note
from cat_sim.models import GDM
from cat_sim.models.data_checks import check_training_data
from cat_sim.models.gdm import FittedGDM
from cat_sim.models.gdm.extended_bank import extend_bank
from cat_sim.models.gdm.model import Calibration, calibrate
from cat_sim.models.store import files_of_model_in, model_files
from cat_sim.outputs import OutputFolder
from cat_sim.protocols import Model
from cat_sim.runs.manifest import REPORT

FORMAT_VERSION = 1
"""The version of fit.json."""

_FEW_ANSWERS = 20
_BANK, _SUMMARY, _ITEMS = "bank.csv", "fit.json", "items.csv"


@dataclass(frozen=True)
class FitCommand:
    """What to fit to which files, and where to save it."""

    responses: Path
    qmatrix: Path | None
    anchor: Path | None
    options: ReadOptions
    model_name: str
    model: Model
    seed: int
    out: Path

    def run(self, *, overwrite: bool, report: bool) -> None:
        outputs = self._open_folder(overwrite)
        with collect_notes(lambda text: say(f"Note: {text}")) as notes, threadpool_limits(1):
            data, anchor = self._read()
            with progress_bar("Fitting"):
                fit = self._fit(data, anchor)
            if isinstance(fit, Calibration):
                model, files = fit.model, self._evidence_files(fit, notes, report)
            else:
                model, files = fit, _summary_file(fit)
        if anchor:
            model = _with_unanswered_anchors(model, anchor, self.options)
        pool = model.pool if anchor else data.pool
        bank = model.bank if isinstance(fit, Calibration) else None
        if bank is not None and model.regression:
            note(f"Only the model keeps the covariates' effects. {_BANK} scores without them.")
        files = self._without_users_files(files, outputs)
        self._save(outputs, model_files(model, pool) | files, bank)
        self._print_summary(data, pool, fit if REPORT in files else None)

    def _print_summary(self, data: Dataset, pool: ItemPool, reported: Calibration | None) -> None:
        print(
            f"Fitted {self.model_name} to {len(data.answers.item):,} answers of "
            f"{len(data.students):,} students to {len(data.pool):,} items, and saved it in "
            f"{self.out}"
        )
        if unasked := len(pool) - len(data.pool):
            print(
                f"The bank has {len(pool):,} items, with {unasked:,} of {self.anchor} as they were"
            )
        if reported is not None:
            from cat_sim.report.fit import fit_page

            print_text(" ".join(fit_page(reported, self.responses.name).answer))
            print(f"Report: {self.out / REPORT}")

    def _open_folder(self, overwrite: bool) -> OutputFolder:
        tables = [value for _, value in self.options if isinstance(value, Path)]
        inputs = self.responses, self.qmatrix, self.anchor, *tables
        outputs = OutputFolder(self.out, "fit", inputs)
        outputs.check([_BANK, *outputs.own_files()])
        if (files_of_model_in(self.out) or outputs.own_files()) and not overwrite:
            raise InputError(
                f"{self.out}: this holds a model. Give --out another folder, or add --overwrite."
            )
        return outputs

    def _without_users_files(
        self, files: dict[str, bytes], outputs: OutputFolder
    ) -> dict[str, bytes]:
        """Drop each file of evidence whose name is taken by a file of the user's."""
        if taken := {name for name in files if (self.out / name).exists()} - outputs.own_files():
            note(
                f"{self.out}: its {listing(sorted(taken))} is not cat-sim's, so it stays, and the "
                "fit's own is not written. Move it away, or give --out another folder."
            )
        return {name: content for name, content in files.items() if name not in taken}

    def _save(self, outputs: OutputFolder, files: dict[str, bytes], bank: Bank | None) -> None:
        """Replace an earlier fit with this one, all at once."""
        with outputs.updating() as update:
            earlier = files_of_model_in(self.out)
            update.adopt(earlier)
            update.remove(earlier)
            update.withdraw(outputs.own_files() - earlier)
            for name, content in files.items():
                update.draft(name).write_bytes(content)
            if bank is not None:
                write_bank(bank, update.draft(_BANK))

    def _read(self) -> tuple[Dataset, Bank | None]:
        """Read the answers, and the anchor bank if there is one."""
        options = self.options
        if self.anchor and not isinstance(self.model, GDM):
            raise InputError(
                f"--anchor: {self.model_name} has no item parameters to hold. Use gdm."
            )
        if options.ability and not self.anchor:
            raise InputError(
                "`ability` is the scale of a known bank. Add --anchor, or remove it.",
                option="ability",
            )
        bank = None
        if self.anchor:
            undescribed = options.model_copy(update={"attributes": None, "passages": None})
            bank = read_bank(self.anchor, undescribed)
            if options.pass_mark and bank.polytomous:
                bank = dichotomize(bank, None, pass_mark_from_zero(options, bank.coding))[0]
        anchors = None if bank is None else bank.pool.including_new
        new = None if bank is None else bank.new_items
        # A bank that lists its new items has the concepts and the scores of every item.
        qmatrix = self.qmatrix or (anchors if new else None)
        log, everyone = read_responses(self.responses, qmatrix, options, anchors)
        data = log.answered(everyone)
        data = _drop_unanswered_new_items(data, new) if new else data
        if len(data.students) < 2:
            raise InputError(
                f"{self.responses}: one student is too few to fit a model to. Add others."
            )
        self.out.mkdir(parents=True, exist_ok=True)
        return data, bank

    def _fit(self, data: Dataset, anchor: Bank | None) -> Any:
        model = self.model
        if isinstance(model, GDM):
            return calibrate(data, model, anchor=anchor)
        check_training_data(f"--model {self.model_name}", model, data)
        return model.fit(data, Draws(self.seed))

    def _evidence_files(
        self, calibration: Calibration, notes: list[str], report: bool
    ) -> dict[str, bytes]:
        items = io.StringIO()
        write_csv(calibration.items, items)
        files = {_ITEMS: items.getvalue().encode()}
        files[_SUMMARY] = _as_json(calibration.summary | {"notes": notes})
        if report:
            from cat_sim.report.fit import fit_page

            with progress_bar("Drawing the report"):
                files |= fit_page(calibration, self.responses.name, notes).files()
        return files


def _drop_unanswered_new_items(data: Dataset, new: ItemPool) -> Dataset:
    """Leave out each new item that nobody answered, so that it stays new in the bank."""
    pool = data.pool
    asked = np.bincount(data.answers.item, minlength=len(pool))
    counts = np.array(
        [asked[pool.position[one]] if one in pool.position else 0 for one in new.items]
    )
    if not counts.all():
        note(f"Nobody answered these items, so they stay new: {listing(new.items[counts == 0])}.")
    if (few := (counts > 0) & (counts < _FEW_ANSWERS)).any():
        note(
            f"These new items have fewer than {_FEW_ANSWERS} answers, so their parameters are "
            f"mostly the prior's. Empty them to pretest them again: {listing(new.items[few])}."
        )
    is_old = [one not in new.position for one in pool.items]
    return data.on_items(pool.take(np.flatnonzero(is_old | (asked > 0))))


def _with_unanswered_anchors(fitted: FittedGDM, anchor: Bank, options: ReadOptions) -> FittedGDM:
    """Add the anchor bank's other items, with what the user's tables say about them."""
    whole = extend_bank(fitted, anchor)
    with collect_notes():  # An old item need not be in the table, so drop the notes about that.
        listed = join_item_tables(whole.pool, options.model_copy(update={"passages": None}))
    pool = replace(whole.pool, attributes=merged_attributes(listed.items, whole.pool, listed))
    pool = join_item_tables(pool, options.model_copy(update={"attributes": None}))
    return replace(whole, bank=whole.bank.with_details_of(pool))


def _summary_file(fitted: Any) -> dict[str, bytes]:
    """Return fit.json for a model other than the GDM, if it has a `fit_summary`."""
    return {_SUMMARY: _as_json(fitted.fit_summary())} if hasattr(fitted, "fit_summary") else {}


def _as_json(summary: dict[str, Any]) -> bytes:
    return (json.dumps({"format_version": FORMAT_VERSION} | summary, indent=2) + "\n").encode()
