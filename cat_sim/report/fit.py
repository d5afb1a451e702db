"""The report of `cat-sim fit`: the evidence for a calibration, as one page."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from cat_sim.models.gdm.evidence.tables import Evidence
from cat_sim.report.anonymity import without_ids
from cat_sim.report.canvas import BLUE, GREY, INK, Canvas
from cat_sim.report.page import Chapter, Page
from cat_sim.report.parts import Chart, Entry, Part, Table
from cat_sim.report.prose import Prose
from cat_sim.report.tables import bounded

_MAX_CONCEPTS = 12
_MAX_ITEMS = 60
_MAX_PARAMETERS = 12
_NOT_PARAMETERS = ("S_X2", "df", "p", "misfit", "outfit", "z_outfit", "infit", "z_infit")
_say = Prose("fit")


def fit_page(evidence: Evidence, source: str, notes: Sequence[str] = ()) -> Page:
    """`source` names the answers."""
    fit = evidence.summary
    return Page(
        _say("title", source),
        "Calibration",
        fit_findings(evidence),
        [
            Chapter("The fit as a whole", [*_overall(evidence)]),
            Chapter("Covariates", [_covariates(fit["covariates"])] if "covariates" in fit else []),
            Chapter("Item fit", [*_item_fit(evidence)]),
            Chapter("Item parameters", [_parameters(evidence)]),
            Chapter("Test information", [_information(evidence)]),
        ],
        notes=[*map(without_ids, notes)],
        methods=[text for name in ("method", "priors", "errors") if (text := _say(name, fit))],
        footer=_say("footer"),
    )


def fit_findings(evidence: Evidence) -> list[str]:
    """The report's opening paragraphs, as plain text."""
    fit, items = evidence.summary, evidence.items
    found = [_say("outcome", fit)]
    if "p" in items:
        misfits = items[items["misfit"].fillna(False)].sort_values("p")["item"].tolist()
        found.append(_say("misfit", misfits, int(items["p"].count())))
    reasons: dict[str, list[str]] = {}
    for name, reason in fit["left_out"].items():
        reasons.setdefault(reason, []).append(name)
    return found + [_say("missing", names, reason) for reason, names in reasons.items()]


def _overall(evidence: Evidence) -> Iterator[Table]:
    fit = evidence.summary
    figures = {
        "Log-likelihood": _number(fit["log_likelihood"], 2),
        "Parameters": _number(fit["parameters"], 0),
        "AIC": _number(fit["aic"], 1),
        "BIC": _number(fit["bic"], 1),
    }
    if len(fit["concepts"]) == 1:
        figures["Reliability"] = _number(fit["reliability"][0], 2)
    yield bounded("The model", _say("overall", fit), [*figures], [[*figures.values()]], 0)
    if len(fit["concepts"]) > 1:
        shown = len(fit["concepts"]) * (
            len(fit["correlation"] or []) in range(1, _MAX_CONCEPTS + 1)
        )
        rows = [
            [
                Entry(f"{at + 1}. {concept}"),
                _number(fit["reliability"][at], 2),
                *(_number(fit["correlation"][at][other], 2) for other in range(shown)),
            ]
            for at, concept in enumerate(fit["concepts"])
        ]
        header = ["Concept", "Reliability", *map(str, range(1, shown + 1))]
        yield bounded("The concepts", _say("concepts", shown), header, rows, 1, "fit.json")


def _covariates(covariates: dict[str, dict[str, Any]]) -> Table:
    rows = [
        [Entry(name), Entry(one["read_as"]), _number(one["values"], 0), _number(one["share"], 3)]
        for name, one in covariates.items()
    ]
    header = ["Covariate", "Read as", "Values", "Share of variance"]
    return bounded("What is known beforehand", _say("covariates"), header, rows, 2, "fit.json")


def _item_fit(evidence: Evidence) -> Iterator[Part]:
    items = evidence.items
    grouped = "p" in items
    if not evidence.curves.empty:
        caption = _say("curves", grouped, len(evidence.summary["concepts"]))
        draw = partial(_draw_curves, evidence.curves)
        yield Chart("item_curves", "The items that fit worst", caption, draw)
    items = items.sort_values("p") if grouped else items.sort_values("infit", ascending=False)
    rows = [
        [
            Entry(item.item),
            _number(item.answers, 0),
            _number(item.mean_score, 2),
            *([_number(item.S_X2, 1), _number(item.df, 0), _p(item)] if grouped else []),
            _number(item.infit, 2),
            _number(item.outfit, 2),
        ]
        for item in items.itertuples()
    ]
    header = ["Item", "Answers", "Mean score", *["S-X2", "df", "p"] * grouped, "Infit", "Outfit"]
    caption = _say("item_fit", grouped, evidence.summary["forms"])
    yield bounded("Item fit, the worst first", caption, header, rows, 1, "items.csv")


def _parameters(evidence: Evidence) -> Part:
    items, fit = evidence.items, evidence.summary
    columns = items.columns[items.columns.get_loc("mean_score") + 1 :]
    names = [name for name in columns if name not in _NOT_PARAMETERS and not name.endswith("_se")]
    if len(names) > _MAX_PARAMETERS:
        return _say("too_wide")
    rows = []
    for _, item in items.head(_MAX_ITEMS).iterrows():
        entries = [Entry(item["item"] + " (anchor)" * bool(item.get("anchor")))]
        for name in names:
            error = _number(item.get(f"{name}_se"), 2).text
            unused = item[name] == 0 and not error
            entries.append(
                Entry("" if unused else _number(item[name], 2).text, error and f"({error})")
            )
        rows.append(entries)
    table = bounded("Item parameters", "", ["Item", *names], rows, 1, "items.csv")
    caption = _say("parameters", fit, names, set(items.get("model", ())), len(table.rows))
    return replace(table, caption=caption)


def _information(evidence: Evidence) -> Chart:
    concepts = evidence.summary["concepts"]
    rows = evidence.information[evidence.information["concept"].isin(concepts[:_MAX_CONCEPTS])]
    caption = _say("information", evidence.summary, min(len(concepts), _MAX_CONCEPTS))
    return Chart("information", "Test information", caption, partial(_draw_information, rows))


def _draw_curves(curves: pd.DataFrame, canvas: Canvas) -> None:
    by_item = curves.groupby("item", sort=False)
    for axes, (item, groups) in zip(canvas.grid(len(by_item), 3, 2.2), by_item, strict=True):
        ability, fitted, reach = groups["ability"], groups["fitted"], 1.96 * groups["error"]
        top = groups["top_score"].iloc[0]
        band = (fitted - reach).clip(0), (fitted + reach).clip(upper=top)
        axes.fill_between(ability, *band, color=BLUE, alpha=0.18, lw=0)
        axes.plot(ability, fitted, color=BLUE)
        axes.plot(ability, groups["observed"], "o", color=INK)
        axes.set(title=canvas.text(str(item), 22), ylim=(-0.05 * top, 1.05 * top))
        axes.set(xlabel="Ability", ylabel="Share right" if top == 1 else "Mean score")
        axes.grid(axis="y")
    observed = Line2D([], [], color=INK, marker="o", ls="none")
    canvas.legend({"observed": observed, "fitted, with its 95% range": Line2D([], [], color=BLUE)})


def _draw_information(rows: pd.DataFrame, canvas: Canvas) -> None:
    by_concept = rows.groupby("concept", sort=False)
    alone = len(by_concept) == 1
    grid = canvas.grid(len(by_concept), 3, 2.8 if alone else 1.9, sharey=True)
    for axes, (concept, curve) in zip(grid, by_concept, strict=True):
        axes.plot(curve["ability"], curve["information"], color=BLUE)
        axes.axvline(curve["ability"].mean(), color=GREY, lw=1, ls=":")
        axes.set(
            title="" if alone else canvas.text(str(concept).replace("_", " "), 24), xlabel="Ability"
        )
        axes.grid(axis="y")
    for axes in grid[::3]:
        axes.set_ylabel("Information")
    grid[0].set_ylim(bottom=0)


def _number(value: float | None, decimals: int) -> Entry:
    missing = value is None or np.isnan(value)
    return Entry("" if missing else f"{value:z,.{decimals}f}".replace("-", "\N{MINUS SIGN}"))


def _p(item: Any) -> Entry:
    text = "< 0.001" if item.p < 0.001 else _number(item.p, 3).text
    return Entry(text, tone="bad" if text and item.misfit else "")
