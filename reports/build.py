"""Regenerate the gallery in this folder from the shipped scenarios."""

import argparse
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from bs4 import BeautifulSoup
from PIL import Image

from cat_sim.config.loading import Document, shipped_scenarios
from cat_sim.data.public_datasets import DATASETS
from cat_sim.errors import InputError, suggestion
from cat_sim.report import Report
from cat_sim.studies.planning.plan import make_plan
from cat_sim.studies.runner import run_document

GALLERY = Path(__file__).resolve().parent
RUNS = GALLERY.parent / "runs" / "gallery"

_FIGURES, _PIXELS, _COLOURS = 2, 900, 256
_SINGLE_STUDENTS = ("students", "mastery")
"""These figures show answers, which are not ours to publish."""
_SECTION = re.compile(r"^<!-- (\S+) -->\n(.*?)(?=^<!-- |\Z)", re.MULTILINE | re.DOTALL)
_OPENING = """\
# Gallery

The answer that opens the report of each shipped scenario. `make reports` writes this folder, and
leaves each full report in `runs/gallery/NAME/report.html`. [Results](../docs/results.md) explains
the tables and intervals.

"""

_Outcome = TypeVar("_Outcome")


def build(
    scenarios: Mapping[str, Path], names: list[str], gallery: Path, runs: Path, fresh: bool = False
) -> None:
    """Rebuild the entries `names`, and keep those of the other `scenarios`."""
    readme = gallery / "README.md"
    for name in names:
        print(name, flush=True)
        section = _entry(name, Document.open(scenarios[name], None), gallery, runs, fresh)
        earlier = readme.read_text(encoding="utf-8") if readme.exists() else ""
        sections = dict(_SECTION.findall(earlier)) | {name: section}
        listed = [f"<!-- {n} -->\n{sections[n].strip()}\n" for n in scenarios if n in sections]
        readme.write_text(_OPENING + "\n".join(listed), encoding="utf-8", newline="\n")


def _entry(name: str, document: Document, gallery: Path, runs: Path, fresh: bool) -> str:
    run = _resume_or_redo(lambda anew: run_document(document, runs / name, overwrite=anew), fresh)
    if run.manifest.failures:
        raise InputError(f"{name}: {run.manifest.failures[0]}")
    report = Report(run)
    first, *rest = report.page.answer
    answers, figures = [f"**{first}**", " ".join(rest)], _figures(report)[:_FIGURES]
    if run.scenario.get("plan"):
        out = runs / f"{name}-plan"
        planned = _resume_or_redo(lambda anew: make_plan(document, out, overwrite=anew), fresh).run
        plan_report = Report(planned)
        answers.append(f"`cat-sim plan {name}`: {plan_report.answer}")
        figures[1:] = _figures(plan_report)[:1]

    folder = gallery / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shutil.copyfile(run.path / "summary.csv", folder / "summary.csv")
    parts = [f"## {run.manifest.title}", f"`cat-sim run {name}` ([summary]({name}/summary.csv))"]
    parts += answers
    for file, title, caption in figures:
        _shrink(file, folder / file.name)
        parts += [f"![{title}]({name}/{file.name})", f"*{title}.* {caption}"]
    if dataset := run.scenario["data"].get("dataset"):
        parts.append(f"Data: {DATASETS[dataset].credit}.")
    return "\n\n".join(filter(None, parts))


def _resume_or_redo(start: Callable[[bool], _Outcome], fresh: bool) -> _Outcome:
    """Resume a run, or replace it if its scenario has changed. These runs are the gallery's own."""
    try:
        return start(fresh)
    except InputError:
        return start(True)


def _figures(report: Report) -> list[tuple[Path, str, str]]:
    """Write a report, and list the file, title and caption of each of its figures."""
    path = report.write()
    page, folder = BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser"), path.parent
    return [
        (folder / "figures" / f"{figure['id']}.png", figure.img["alt"], figure.figcaption.text)
        for figure in page.find_all("figure")
        if figure["id"] not in _SINGLE_STUDENTS
    ]


def _shrink(source: Path, target: Path) -> None:
    with Image.open(source) as image:
        size = _PIXELS, image.height * _PIXELS // image.width
        small = image.convert("RGB").resize(size, Image.Resampling.LANCZOS)
    small.quantize(_COLOURS).save(target, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="shipped scenarios; all by default"
    )
    parser.add_argument("--fresh", action="store_true", help="run again, as after a change of code")
    arguments, scenarios = parser.parse_args(), shipped_scenarios()
    for name in arguments.names:
        if name not in scenarios:
            parser.error(f"there is no shipped scenario '{name}'. {suggestion(name, scenarios)}")
    try:
        build(scenarios, arguments.names or list(scenarios), GALLERY, RUNS, arguments.fresh)
    except InputError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
