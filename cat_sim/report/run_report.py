"""The report of a run folder, put together from its study's sections."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from cat_sim.report.anonymity import shows_ids, without_ids
from cat_sim.report.contents import SECTIONS
from cat_sim.report.methods import methods
from cat_sim.report.page import REPORT, Chapter, Page
from cat_sim.report.prose import Prose
from cat_sim.report.results import Results
from cat_sim.report.section import Section
from cat_sim.report.sweeps import MAX_KEYS
from cat_sim.runs import RunFolder
from cat_sim.runs.manifest import cell_name

_MAX_NOTES = 30

_say = Prose("run")


def findings(run: RunFolder) -> list[str]:
    """The report's opening paragraphs, as plain text."""
    results = Results(run)
    return _findings(results, _sections(results))


def write_report(run: RunFolder) -> Path:
    """Write report.html, and each of its figures to figures/ as PNG and PDF."""
    files, outputs = _page(run).files(), run.outputs()
    with outputs.updating() as update:
        update.remove(name for name in outputs.own_files() if name.startswith("figures/"))
        for name, content in files.items():
            update.draft(name).write_bytes(content)
    return run.path / REPORT


def notebook_html(run: RunFolder) -> str:
    """The finding, the main table and the first figures, styled only within their own element."""
    return _page(run).fragment()


def _sections(results: Results) -> list[Section]:
    listed = SECTIONS.get(results.manifest.study, ()) if results.cells else ()
    return [section for kind in listed if (section := kind(results)).applies()]


def _findings(results: Results, sections: Sequence[Section]) -> list[str]:
    if not sections:
        return [_say("no_results")]
    found = [text for section in sections for text in section.findings() if text]
    manifest = results.manifest
    return [_say("incomplete", manifest), *found] if manifest.failures else found


def _page(run: RunFolder) -> Page:
    results, manifest = Results(run), run.manifest
    sections = _sections(results)
    shown = [(section.heading, part) for section in sections for part in section.parts() if part]
    undrawn = [results.key(key).noun for key in results.keys[MAX_KEYS:]]
    paragraphs, terms = methods(results)
    notes = [_in_words(note, results) for note in _first(manifest.notes)]
    notes = notes if shows_ids(results) else [*map(without_ids, notes)]
    return Page(
        title=manifest.title,
        kind=_say("kind", manifest.study),
        findings=_findings(results, sections),
        chapters=[
            Chapter(heading, [part for _, part in parts])
            for heading, parts in groupby(shown, lambda pair: pair[0])
        ],
        notes=[*notes, *([_say("undrawn", undrawn)] if undrawn else [])],
        failures=_first([str(failure) for failure in manifest.failures]),
        methods=paragraphs,
        terms=terms,
        footer=_say("footer", manifest),
        names=results.names,
    )


def _in_words(note: str, results: Results) -> str:
    """With labels for the cells that a note names by their keys."""
    for number, swept in enumerate(results.manifest.cells if "(With [" in note else ()):
        if (name := f"[{cell_name(swept)}]") in note:
            note = note.replace(name, results.setting(number).removeprefix("with "))
    return note


def _first(texts: list[str]) -> list[str]:
    rest = len(texts) - _MAX_NOTES
    return texts[:_MAX_NOTES] + ([_say("more_notes", rest)] if rest > 0 else [])
