"""A run's methods: how it was scored, a table of its settings, and what its components are."""

import textwrap
from collections.abc import Iterator
from typing import Any

from cat_sim.config.catalogue import component_classes, summary
from cat_sim.config.dotted import with_value
from cat_sim.data.public_datasets import DATASETS
from cat_sim.data.splits import RECORDED_HELD_OUT
from cat_sim.report.labels import scalar_text
from cat_sim.report.page import Part
from cat_sim.report.results import Results
from cat_sim.report.tables import ReportTable
from cat_sim.report.wording import and_list, paragraph, sentence

_PACKAGES = {"python": "Python", "numpy": "NumPy", "scipy": "SciPy", "numba": "Numba"}
_PREDICTION_METRICS = ("log_loss", "accuracy", "auc", "prediction_rmse", "doa")
_NOT_SETTINGS = ("format", "study", "title", "metrics", "keep", "show_ids", "published", "sweep")
_KINDS = {
    **{key: key for key in ("first", "stop", "assign", "model", "diagnoser", "population")},
    "then": "rule",
    "diagnosers": "diagnoser",
    "behaviors": "behavior",
    "arrivals": "arrivals",
    "think_time": "think_time",
    "service": "distribution",
    "delay": "distribution",
}
"""The kind of component that each key of a scenario takes."""
_MAX_LISTED, _MAX_CHARACTERS = 12, 500


def methods(results: Results) -> list[Part]:
    """Return the paragraphs and tables under the heading Methods."""
    packages = results.manifest.packages
    used = [f"{label} {packages[name]}" for name, label in _PACKAGES.items() if name in packages]
    software = f"The study was run with cat-sim {packages['cat-sim']} ({', '.join(used)})."
    parts: list[Part] = [
        paragraph(software, *_data(results), *_design(results)),
        paragraph(*_scored_answers(results), *_intervals(results)),
        _settings(results),
        *_components(results),
    ]
    return [part for part in parts if part]


def _in_any_cell(results: Results, dotted: str) -> list[Any]:
    """List the values that a key takes, once each. None stands for a cell that does not set it."""
    values = (results.option(cell, dotted) for cell in results.cells)
    return list({str(value): value for value in values}.values())


def _data(results: Results) -> Iterator[str]:
    for name in filter(None, _in_any_cell(results, "data.dataset")):
        dataset = DATASETS[name]
        yield f"The data are from R's CDM 8.2-6 ({dataset.description}; {dataset.credit})."
    banks = _in_any_cell(results, "data.bank")
    if any(_in_any_cell(results, "data.calibration")):
        yield (
            "The bank held the true item parameters. Each replication calibrated it anew on a "
            "synthetic pilot, whose items were drawn at random."
        )
    elif any(banks):
        yield "Item parameters were known from the bank."
    if not all(banks) and any(_in_any_cell(results, "folds")):
        yield "Students were cross-validated in stratified folds."
    elif "transductive" in _in_any_cell(results, "setting"):
        yield "In the transductive setting, every student was both trained on and scored."
    elif not all(banks):
        yield "A share p_n of the students was kept out of training."
    populations = set(map(results.population, results.cells))
    if populations == {"replay"}:
        yield "The tested students gave their recorded answers."
    elif populations == {"synthetic"}:
        yield "The tested students were synthetic."


def _design(results: Results) -> Iterator[str]:
    if results.study == "new_items":
        yield (
            "The new items were known only by their concepts. They were learned beside the old "
            "items from their first k answers, and from all that could be had."
        )
    if has_platform := "platform" in results.scenario:
        yield "The platform was a discrete-event simulation."
    if results.scenario.get("uncertain"):
        yield "Each replication drew its own value of each uncertain input, evenly from its range."
    is_timed = has_platform or any(_in_any_cell(results, "time_limit"))
    if is_timed and None in _in_any_cell(results, "think_time"):
        yield "Think times were lognormal: fitted to any recorded times, or else with median 30 s."


def _scored_answers(results: Results) -> list[str]:
    if results.study == "new_items":
        return [
            "Predictions were scored on other students' answers to the new items, given their "
            "answers to old ones."
        ]
    told = {}
    for cell in results.cells if results.having(_PREDICTION_METRICS) else ():
        share, population = results.option(cell, "held_out"), results.population(cell)
        if share is None and population == "replay":
            share = RECORDED_HELD_OUT
        if share:
            answers = f"a share of {share} of each student's items, held out from everything else"
        elif share == 0:
            answers = "all of a student's answers, those already seen included"
        elif population in ("synthetic", "dina"):
            answers = "new answers to the same pool, so no item was held out"
        else:
            answers = "the answers that the population gave for that purpose"
        told[cell] = f"predictions were scored on {answers}"
    cells = {text: [cell for cell in told if told[cell] == text] for text in told.values()}
    return [
        sentence(results.among(its) if len(cells) > 1 else "", text) for text, its in cells.items()
    ]


def _intervals(results: Results) -> Iterator[str]:
    if results.study == "comparison":
        yield (
            "The real system was measured once. Its requests and the simulated ones were "
            "summarised by the same code. A predicted range is a 95% prediction interval over the "
            "replications."
        )
        return
    has_pilot = results.study != "new_items" and any(_in_any_cell(results, "data.calibration"))
    unit = "replication" if results.study == "platform" or has_pilot else results.terms.unit
    if results.summary["low"].isna().all():
        yield f"There were too few {unit}s for intervals."
        return
    sizes = results.summary.groupby("cell")["n"].max().dropna()
    n = " to ".join(dict.fromkeys(f"{size:,.0f}" for size in (sizes.min(), sizes.max())))
    over = f"{unit}s (n = {n})"
    if has_pilot:
        over = f"{results.scenario['replications']} calibrations, each with students of its own"
    has_wilson = "max_exposure" in results.metrics and results.study != "platform"
    wilson = "and Wilson intervals for peak exposure" if has_wilson else ""
    yield sentence(f"intervals are 95% t intervals over {over}", wilson)
    if len(results.names) > 1:
        yield (
            "Rivals met the same students and answers, so differences are paired. Their intervals "
            "are not adjusted for multiple comparisons."
        )


def _settings(results: Results) -> ReportTable:
    """Tabulate the resolved scenario, with a row for each block of options."""
    scenario, sweep = results.scenario, results.scenario.get("sweep") or {}
    for key in results.keys:
        scenario = with_value(scenario, key, "swept")
    kept = {key: value for key, value in scenario.items() if key not in _NOT_SETTINGS}
    rows = [
        [key, f"{and_list(map(_nested, sweep.get(key, ())), _MAX_LISTED, 'or')} (swept)"]
        for key in results.keys
    ]
    rows += [[block or "study", text] for block, text in _blocks("", kept)]
    caption = paragraph(
        "Times are in seconds, and rates per second, unless a unit is given.",
        "Every combination of the swept values was run." if len(results.keys) > 1 else "",
    )
    return ReportTable.of("Settings", ["Key", "Value"], rows, 2, caption, "scenario.yaml")


def _blocks(dotted: str, block: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield a block's plain options as one row, and then the rows of the blocks inside it."""
    inner = {key: value for key, value in block.items() if _is_block(value)}
    inner = {} if "use" in block else inner
    if text := _inline({key: value for key, value in block.items() if key not in inner}):
        yield dotted, textwrap.shorten(text, _MAX_CHARACTERS, placeholder=" …")
    for key, value in inner.items():
        name = f"{dotted}.{key}" if dotted else key
        if isinstance(value, dict):
            yield from _blocks(name, value)
        else:
            yield name, textwrap.shorten(_inline(value), _MAX_CHARACTERS, placeholder=" …")


def _is_block(value: Any) -> bool:
    """Whether a value needs a row of its own: options, or a list of them such as a route."""
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_is_block, value)))


def _inline(value: Any) -> str:
    """Write a value on one line, such as `initiald (k = 4, kernel = linear)`."""
    if isinstance(value, list):
        shown = [*map(_nested, value[:_MAX_LISTED]), *["…"] * (len(value) > _MAX_LISTED)]
        return f"[{', '.join(shown)}]"
    if not isinstance(value, dict):
        return scalar_text(value)
    use = value.get("use", "")
    options = ", ".join(
        f"{key} = {_nested(inner)}"
        for key, inner in value.items()
        if key != "use" and inner not in (None, [], {})
    )
    return f"{use} ({options})" if use and options else use or options


def _nested(value: Any) -> str:
    is_bare_block = isinstance(value, dict) and "use" not in value
    return f"({_inline(value)})" if is_bare_block else _inline(value)


def _components(results: Results) -> Iterator[ReportTable]:
    """Describe each built-in that the scenario names by the first line of its docstring."""
    known = component_classes()
    named = _named_components(results.scenario)
    classes = ((name, known.get(kind, {}).get(name)) for kind, name in named)
    if rows := list(dict.fromkeys((name, summary(cls)) for name, cls in classes if cls)):
        yield ReportTable.of("Components", ["Name", "What it is"], rows, 2, file="`cat-sim list`")


def _named_components(value: Any, kind: str = "") -> Iterator[tuple[str, str]]:
    """Yield the kind and the name of each component in a part of a scenario."""
    if isinstance(value, str):
        yield kind, value
    for inner in value if isinstance(value, list) else ():
        yield from _named_components(inner, kind)
    for key, inner in value.items() if isinstance(value, dict) else ():
        steps = str(key).removesuffix(".use").split(".")  # A swept key is dotted.
        is_option = key != "use" and "use" in value and isinstance(inner, str)
        if not is_option:
            yield from _named_components(inner, _KINDS.get(steps[-1], kind))
