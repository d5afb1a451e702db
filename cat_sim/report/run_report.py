"""The report of a run folder, put together from its study's chapters."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from cat_sim.report import diagnosis, measured, new_items
from cat_sim.report.anonymity import without_ids
from cat_sim.report.cold_start import chapters as cold_start
from cat_sim.report.methods import methods
from cat_sim.report.page import Chapters, Headline, Page
from cat_sim.report.platform import chapters as platform
from cat_sim.report.results import Results
from cat_sim.report.sweeps import MAX_KEYS
from cat_sim.report.wording import and_list, capitalize
from cat_sim.runs import RunFolder
from cat_sim.runs.manifest import REPORT, cell_name

_STUDIES: dict[str, Callable[[Results], Chapters]] = {
    "cold_start": cold_start.chapters,
    "diagnosis": diagnosis.chapters,
    "new_items": new_items.chapters,
    "platform": platform.chapters,
    "comparison": measured.chapters,
}
_MAX_NOTES = 30


class Report:
    """A run's report. Each part is worked out once, when it is first asked for."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run

    @cached_property
    def results(self) -> Results:
        return Results(self._run)

    @cached_property
    def page(self) -> Page:
        results, manifest = self.results, self._run.manifest
        return Page(
            title=manifest.title,
            kind=capitalize(f"{manifest.study.replace('_', '-')} study"),
            chapters=_chapters(results),
            notes=_notes(results),
            failures=_first_few([str(failure) for failure in manifest.failures]),
            methods=methods(results),
            footer=f"Run {manifest.name}, fingerprint {manifest.fingerprint[:12]}. Its folder has "
            "every table in full, each figure as PNG and PDF, and the whole scenario in "
            "scenario.yaml.",
            names=results.names,
        )

    @property
    def answer(self) -> str:
        """The sentences that open the page."""
        return " ".join(self.page.answer)

    def write(self) -> Path:
        """Write report.html, and each of its figures to figures/ as PNG and PDF."""
        files, outputs = self.page.files(), self._run.outputs()
        with outputs.updating() as update:
            update.remove(name for name in outputs.own_files() if name.startswith("figures/"))
            for name, content in files.items():
                update.draft(name).write_bytes(content)
        return self._run.path / REPORT


def write_report(run: RunFolder) -> Path:
    """Write a run's page and figures into its folder, and return the page's path."""
    return Report(run).write()


def notebook_html(run: RunFolder) -> str:
    """Return a run's answer, main table and first figures as HTML."""
    return Report(run).page.fragment()


def findings(run: RunFolder) -> list[str]:
    """Return all that a run's report says in words, with its answer's sentences first."""
    return Report(run).page.findings


def _chapters(results: Results) -> Chapters:
    failures, cells = results.manifest.failures, results.manifest.cells
    if not results.cells or results.study not in _STUDIES:
        because = ", since it failed" if len(failures) == len(cells) else ""
        return {"": [Headline(f"This run has no results to show{because}.")]}
    incomplete = Headline(
        f"This run is incomplete: {len(failures):,} of {len(cells):,} settings failed, and are "
        "left out here."
    )
    return {"Failures": [incomplete] if failures else [], **_STUDIES[results.study](results)}


def _notes(results: Results) -> list[str]:
    """List the run's notes, with plain labels for cells, and as a rule without students' ids."""
    notes = []
    for note in _first_few(results.manifest.notes):
        for cell, swept in enumerate(results.manifest.cells if "(With [" in note else ()):
            if (name := f"[{cell_name(swept)}]") in note:
                note = note.replace(name, results.setting(cell).removeprefix("with "))
        notes.append(note if results.shows_ids else without_ids(note))
    if undrawn := [key.label for key in results.keys.values()][MAX_KEYS:]:
        notes.append(f"No figure is drawn against {and_list(undrawn)}; summary.csv has them.")
    return notes


def _first_few(texts: list[str]) -> list[str]:
    rest = len(texts) - _MAX_NOTES
    return texts[:_MAX_NOTES] + ([f"manifest.json has {rest:,} more."] if rest > 0 else [])
