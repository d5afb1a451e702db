"""The report as files, as a notebook's output, and as a few sentences."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import jinja2

from cat_sim.report.canvas import Picture, render
from cat_sim.report.cold_start import ColdStart
from cat_sim.report.diagnosis import Diagnosis
from cat_sim.report.methods import methods
from cat_sim.report.parts import Chart, Table, sentences
from cat_sim.report.platform import Platform
from cat_sim.report.results import Results
from cat_sim.report.sweeps import MOST_KEYS
from cat_sim.report.vocabulary import joined, quoted
from cat_sim.runs import RunFolder, replaced

_NOTEBOOK_FIGURES = 4
_MOST_NOTES = 30

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("cat_sim.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Story(Protocol):
    """What a kind of study has to show. The most telling of each comes first."""

    def findings(self) -> Iterable[str]: ...
    def charts(self) -> Iterable[Chart]: ...
    def tables(self) -> Iterable[Table]: ...
    def students(self) -> Iterable[Chart | Table]: ...


_STORIES: dict[str, Any] = {"cold_start": ColdStart, "diagnosis": Diagnosis, "platform": Platform}


class _NoResults:
    def findings(self) -> list[str]:
        return ["This run has no results to show."]

    def _nothing(self) -> list[Any]:
        return []

    charts = tables = students = _nothing


@dataclass(frozen=True)
class _Drawn:
    chart: Chart
    picture: Picture

    @property
    def source(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.picture.files["png"]).decode()

    @property
    def caption(self) -> str:
        keys = (
            f"{short} stands for {quoted(full)}." for short, full in self.picture.stand_ins.items()
        )
        return sentences(self.chart.caption, *keys)


def findings(run: RunFolder) -> list[str]:
    """The report's opening sentences, as plain text."""
    return _findings(*_open(run))


def write_report(run: RunFolder) -> Path:
    """Write report.html, and each of its figures to figures/ as PNG and PDF."""
    results, story = _open(run)
    about_students = list(story.students())
    figures = _draw(results, story.charts(), ("png", "pdf"))
    portraits = _draw(results, (p for p in about_students if isinstance(p, Chart)), ("png", "pdf"))
    html = _TEMPLATES.get_template("page.html").render(
        manifest=run.manifest,
        findings=_findings(results, story),
        figures=figures,
        tables=list(story.tables()),
        portraits=portraits,
        student_tables=[part for part in about_students if isinstance(part, Table)],
        notes=_first([*run.manifest.notes, *_keys_left_out(results)]),
        failures=_first([str(failure) for failure in run.manifest.failures]),
        methods=methods(results),
    )
    folder, page = run.path / "figures", run.path / "report.html"
    folder.mkdir(exist_ok=True)
    for drawn in (*figures, *portraits):
        for kind, content in drawn.picture.files.items():
            with replaced(folder / f"{drawn.chart.stem}.{kind}") as draft:
                draft.write_bytes(content)
    with replaced(page) as draft:
        draft.write_bytes(html.encode())
    return page


def notebook_html(run: RunFolder) -> str:
    """The finding, the main table and the first figures, styled only within their own element."""
    results, story = _open(run)
    return _TEMPLATES.get_template("notebook.html").render(
        manifest=run.manifest,
        findings=_findings(results, story),
        tables=list(islice(story.tables(), 1)),
        figures=_draw(results, islice(story.charts(), _NOTEBOOK_FIGURES), ("png",)),
        notes=_first(run.manifest.notes),
    )


def _open(run: RunFolder) -> tuple[Results, Story]:
    results = Results(run)
    known = results.cells and run.manifest.study in _STORIES
    return results, _STORIES[run.manifest.study](results) if known else _NoResults()


def _findings(results: Results, story: Story) -> list[str]:
    found, manifest = list(story.findings()), results.manifest
    if manifest.failures and results.cells:
        share = f"{len(manifest.failures):,} of {len(manifest.cells):,} settings"
        found.insert(0, f"This run is incomplete: {share} failed, and are left out here.")
    return found


def _draw(results: Results, charts: Iterable[Chart], formats: Sequence[str]) -> list[_Drawn]:
    return [_Drawn(chart, render(chart.draw, results.names, formats)) for chart in charts]


def _keys_left_out(results: Results) -> list[str]:
    rest = results.keys[MOST_KEYS:]
    return [f"No figure is drawn against {joined(rest)}; summary.csv has them."] if rest else []


def _first(texts: list[str]) -> list[str]:
    rest = len(texts) - _MOST_NOTES
    return texts[:_MOST_NOTES] + ([f"manifest.json has {rest:,} more."] if rest > 0 else [])
