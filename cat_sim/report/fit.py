"""The report of `cat-sim fit`: the evidence for a calibration, as one page."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from cat_sim.models.gdm.evidence.tables import Evidence
from cat_sim.report.anonymity import without_ids
from cat_sim.report.canvas import BLUE, GREY, INK, Canvas
from cat_sim.report.page import Chart, Headline, Page, Part
from cat_sim.report.tables import Entry, ReportTable, Row
from cat_sim.report.wording import and_list, count, number, paragraph, quote_list, sentence

_MODELS = {
    "rasch": "Rasch model",
    "2pl": "two-parameter logistic (2PL) model",
    "3pl": "three-parameter logistic (3PL) model",
    "graded": "graded response model",
    "gpcm": "generalised partial-credit model",
}
_STATISTICS = {
    "log_likelihood": ["the log-likelihood", "AIC", "BIC"],
    "standard_errors": ["standard errors"],
    "S_X2": ["S-X2"],
    "curves": ["observed against fitted curves"],
}
"""The words for each key of `left_out` in fit.json."""
_PRIORS = {"slope": "Slopes", "intercept": "Intercepts", "gap": "Gaps between steps"}
_RELIABILITY = (
    "Reliability is the share of the variance in ability that these students' answers reveal."
)
_NOT_PARAMETERS = ("S_X2", "df", "p", "misfit", "outfit", "z_outfit", "infit", "z_infit")
_MAX_CONCEPTS, _MAX_PARAMETERS = 12, 12

_Summary = dict[str, Any]
"""The content of fit.json."""


def fit_page(evidence: Evidence, source: str, notes: Sequence[str] = ()) -> Page:
    """Make the page of a calibration on the answers that `source` names."""
    fit = evidence.summary
    return Page(
        title=f"The items of {source}",
        kind="Calibration",
        chapters={
            "Item fit": [Headline(_outcome(fit)), *_item_fit(evidence)],
            "The fit as a whole": [*_scale(fit), *_left_out(fit), *_overall(fit)],
            "Covariates": [_covariates(fit["covariates"])] if "covariates" in fit else [],
            "Item parameters": [_parameters(evidence)],
            "Test information": [_information(evidence)],
        },
        notes=[*map(without_ids, notes)],
        methods=[text for part in (_method, _priors, _errors) if (text := paragraph(*part(fit)))],
        footer="This folder has the figures of the whole fit in fit.json, every item in items.csv, "
        "the bank in bank.csv, and each figure as PNG and PDF.",
    )


def _outcome(fit: _Summary) -> str:
    concepts = f"on {len(fit['concepts'])} concepts" if len(fit["concepts"]) > 1 else ""
    stopped = f"but stopped after {fit['iterations']} iterations without converging"
    return sentence(
        f"the {_MODELS[fit['item_model']]} {concepts} was fitted to {fit['answers']:,} answers of "
        f"{count(fit['students'], 'student')} to {count(fit['items'], 'item')}",
        f"with {count(fit['anchors'], 'anchor item')}" if fit["anchors"] else "",
        "by marginal likelihood" if fit["method"] == "marginal" else "by variational EM",
        "and converged" if fit["converged"] else stopped,
    )


def _scale(fit: _Summary) -> Iterator[str]:
    """Say where the students lie, if their mean or SD was estimated."""

    def estimate(name: str) -> str:
        value, error = fit["ability"][name], fit["ability"][f"{name}_se"]
        return number(value, 3) + (f" (standard error {number(error, 2)})" if error else "")

    if fit["anchors"]:
        yield Headline(
            f"On the anchors' scale, these students have the mean {estimate('mean')} and the SD "
            f"{estimate('sd')}."
        )
    elif fit["item_model"] == "rasch":
        yield Headline(f"With every slope at 1, the SD of ability is {estimate('sd')}.")
    if means := [group["mean"] for group in fit.get("groups") or ()]:
        yield Headline(
            f"The students took {len(means)} linked forms, and each form's group has a mean and an "
            f"SD of its own: the means run from {number(min(means), 2)} to {number(max(means), 2)}."
        )


def _left_out(fit: _Summary) -> Iterator[str]:
    """Say which statistics could not be computed, and why."""
    for reason in dict.fromkeys(fit["left_out"].values()):
        names = [name for name, why in fit["left_out"].items() if why == reason]
        words = and_list(word for name in names for word in _STATISTICS[name])
        verb = "is" if names == ["S_X2"] else "are"
        yield Headline(sentence(f"{words} {verb} left out", f"because {reason}"))


def _overall(fit: _Summary) -> Iterator[Part]:
    concepts, reliability, told = fit["concepts"], fit["reliability"], []
    figures = {
        "Log-likelihood": _fixed(fit["log_likelihood"], 2),
        "Parameters": _fixed(fit["parameters"], 0),
        "AIC": _fixed(fit["aic"], 1),
        "BIC": _fixed(fit["bic"], 1),
    }
    if fit["log_likelihood"] is not None:
        told.append("Of two models of the same answers, prefer the one with the lower AIC or BIC.")
        if error := fit["log_likelihood_error"]:
            told.append(
                "The log-likelihood was integrated by sampling, with a standard error of "
                f"{number(error, 2)}."
            )
        if fit["priors"] or fit["method"] != "marginal":
            told.append(
                "The log-likelihood is taken at the estimates, and lies a little below its maximum."
            )
    if known := [_fixed(one, 2) for one in sorted(filter(pd.notna, reliability))]:
        span = f"is {known[0]}" if known[0] == known[-1] else f"runs from {known[0]} to {known[-1]}"
        yield Headline(f"The reliability {span}{' over the concepts' * (len(concepts) > 1)}.")
    if len(concepts) == 1:
        figures["Reliability"] = _fixed(reliability[0], 2)
        told.append(_RELIABILITY)
    yield ReportTable.of("The model", [*figures], [[*figures.values()]], 0, paragraph(*told))
    if len(concepts) > 1:
        shown = range(len(concepts) if fit["correlation"] and len(concepts) <= _MAX_CONCEPTS else 0)
        rows = [
            [
                *(f"{at + 1}. {concept}", _fixed(reliability[at], 2)),
                *(_fixed(fit["correlation"][at][other], 2) for other in shown),
            ]
            for at, concept in enumerate(concepts)
        ]
        header = ["Concept", "Reliability", *(str(at + 1) for at in shown)]
        columns = "The numbered columns hold the correlations between abilities." if shown else ""
        yield ReportTable.of(
            "The concepts", header, rows, 1, paragraph(_RELIABILITY, columns), "fit.json"
        )


def _covariates(covariates: dict[str, dict[str, Any]]) -> ReportTable:
    rows = [
        [name, one["read_as"], _fixed(one["values"], 0), _fixed(one["share"], 3)]
        for name, one in covariates.items()
    ]
    caption = (
        "The variance of each covariate's effect, as a share of that of the ability that the test "
        "measures best. The regression was fitted after the items, and the likelihood above leaves "
        "it out."
    )
    header = ["Covariate", "Read as", "Values", "Share of variance"]
    return ReportTable.of("What is known beforehand", header, rows, 2, caption, "fit.json")


def _item_fit(evidence: Evidence) -> Iterator[Part]:
    fit, has_sx2 = evidence.summary, "p" in evidence.items
    items = evidence.items.sort_values("p" if has_sx2 else "infit", ascending=has_sx2)
    if has_sx2:
        tested = f"the {count(int(items['p'].count()), 'item')} tested"
        misfits = items["item"][items["misfit"].fillna(False)].tolist()
        verb, names = "does" if len(misfits) == 1 else "do", quote_list(misfits)
        yield Headline(
            f"By S-X2, {len(misfits):,} of {tested} {verb} not fit the model: {names}."
            if misfits
            else f"S-X2 finds no misfit in {tested}."
        )
    if not evidence.curves.empty:
        mix = "in the mix of concepts that the item needs" if len(fit["concepts"]) > 1 else ""
        worst = "the smallest p of S-X2" if has_sx2 else "their points furthest from the line"
        caption = paragraph(
            sentence("students are grouped by the ability that their other answers show", mix),
            "Where the model holds, about 19 points in 20 lie in the band.",
            f"These items have {worst}.",
        )
        draw = partial(_draw_curves, evidence.curves)
        yield Chart("item_curves", "The items that fit worst", caption, draw)
    rows: list[Row] = [
        [
            *(item.item, _fixed(item.answers, 0), _fixed(item.mean_score, 2)),
            *(_sx2_entries(item) if has_sx2 else ()),
            *(_fixed(item.infit, 2), _fixed(item.outfit, 2)),
        ]
        for item in items.itertuples()
    ]
    header = ["Item", "Answers", "Mean score", *["S-X2", "df", "p"] * has_sx2, "Infit", "Outfit"]
    caption = paragraph(
        "S-X2 compares observed and expected scores among students with the same total score. A "
        "marked p is significant at 5% after Holm's correction for the number of items. In a large "
        "sample that may be a misfit too small to matter, so look at the item's curve."
        if has_sx2
        else "",
        f"It is summed over {fit['forms']} test forms, and holds only if a student's form did not "
        "depend on their answers."
        if has_sx2 and fit["forms"] > 1
        else "",
        "Infit and outfit are mean squared residuals at each student's EAP. Values well above 1 "
        "mean noisy answers. They fall below 1 on a short test even where the model holds.",
    )
    yield ReportTable.of("Item fit, the worst first", header, rows, 1, caption, "items.csv")


def _parameters(evidence: Evidence) -> Part:
    items, fit = evidence.items, evidence.summary
    columns = items.columns[items.columns.get_loc("mean_score") + 1 :]
    names = [name for name in columns if name not in _NOT_PARAMETERS and not name.endswith("_se")]
    if len(names) > _MAX_PARAMETERS:
        return "The items have too many parameters for a table here. items.csv has them all."
    rows: list[Row] = []
    for item in items.to_dict("records"):
        entries = []
        for name in names:
            error = _fixed(item.get(f"{name}_se"), 2)
            is_unused = item[name] == 0 and not error
            entries.append(
                Entry("" if is_unused else _fixed(item[name], 2), error and f"({error})")
            )
        rows.append([item["item"] + (" (anchor)" if item.get("anchor") else ""), *entries])
    has_one_concept = len(fit["concepts"]) == 1
    slopes = "a1 is the slope" if has_one_concept else "Each a is the slope on its numbered concept"
    caption = paragraph(
        f"{slopes}, and d is an intercept.",
        "A partial-credit item's are summed over its steps, as in mirt."
        if "gpcm" in set(items.get("model", ()))
        else "",
        "b is a difficulty, on the scale of ability." if has_one_concept else "",
        "g is the probability of a right guess." if "g" in names else "",
        "Standard errors are in brackets." if "standard_errors" not in fit["left_out"] else "",
    )
    return ReportTable.of("Item parameters", ["Item", *names], rows, 1, caption, "items.csv")


def _information(evidence: Evidence) -> Chart:
    concepts, items = evidence.summary["concepts"], count(evidence.summary["items"], "item")
    rows = evidence.information[evidence.information["concept"].isin(concepts[:_MAX_CONCEPTS])]
    each = "on each concept, when all abilities are equal" if len(concepts) > 1 else ""
    caption = paragraph(
        sentence(f"the Fisher information of all {items} together", each),
        "A student who answers them all has a standard error of 1 over its square root."
        if not each
        else "",
        "The dotted line is the students' mean.",
        f"Only the first {_MAX_CONCEPTS} concepts are shown."
        if len(concepts) > _MAX_CONCEPTS
        else "",
    )
    return Chart("information", "Test information", caption, partial(_draw_information, rows))


def _method(fit: _Summary) -> Iterator[str]:
    if fit["method"] == "marginal":
        priors = ", times the priors," if fit["priors"] else ""
        yield (
            f"The marginal likelihood{priors} was maximised by L-BFGS, with abilities integrated "
            f"out on fixed nodes. It took {count(fit['iterations'], 'iteration')} from a "
            "variational start."
        )
    else:
        yield (
            f"The items were estimated by {count(fit['iterations'], 'round')} of variational EM, "
            "in which each student has a normal posterior."
        )
    within = " within each form's group" if fit.get("groups") else ""
    yield f"Abilities are taken to be normal{within}, and missing answers to be missing at random."
    if fit["anchors"]:
        yield "The anchors kept their parameters, and the students' mean and SD were estimated."


def _priors(fit: _Summary) -> Iterator[str]:
    if not (priors := fit["priors"]):
        yield "No priors were used."
    who = "a typical group has" if fit.get("groups") else "these students have"
    normal = [name for name in _PRIORS if name in priors]
    for name in normal:
        mean, sd = number(priors[name]["mean"], 3), number(priors[name]["sd"], 3)
        scale = f"on the scale on which {who} the mean 0 and the SD 1" if name == normal[0] else ""
        yield sentence(
            f"{_PRIORS[name]} had a normal prior with the mean {mean} and the SD {sd}", scale
        )
    if normal and priors[normal[-1]]["learned"]:
        yield "These figures were learned from the items."
    if "intercept" in priors and fit["item_model"] in ("graded", "gpcm") and "gap" not in priors:
        yield "That SD is multiplied by an item's top score."
    if guessing := priors.get("guessing"):
        sd, median = number(guessing["sd_of_logit"], 2), number(guessing["median"], 2)
        yield (
            f"The logit of guessing had a normal prior with the SD {sd}, centred on a probability "
            f"of {median}."
        )
    if "correlation" in priors:
        yield f"The correlations had an LKJ({number(priors['correlation']['lkj'])}) prior."


def _errors(fit: _Summary) -> Iterator[str]:
    if "standard_errors" in fit["left_out"]:
        return
    source = "standard errors come from the observed information of the marginal likelihood"
    yield sentence(source, "plus that of the priors" if fit["priors"] else "")
    if fit["priors"].get("intercept", {}).get("learned"):
        yield "They take the priors' SDs as known."
    if fit["anchors"]:
        yield "They take the anchors' parameters as known."


def _draw_curves(curves: pd.DataFrame, canvas: Canvas) -> None:
    by_item = curves.groupby("item", sort=False)
    for axes, (item, groups) in zip(canvas.grid(len(by_item), 3, 2.2), by_item, strict=True):
        ability, fitted, margin = groups["ability"], groups["fitted"], 1.96 * groups["error"]
        top = groups["top_score"].iloc[0]
        band = (fitted - margin).clip(0), (fitted + margin).clip(upper=top)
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


def _fixed(value: float | None, decimals: int) -> str:
    is_missing = value is None or np.isnan(value)
    return "" if is_missing else f"{value:z,.{decimals}f}".replace("-", "\N{MINUS SIGN}")


def _sx2_entries(item: Any) -> Row:
    p = "< 0.001" if item.p < 0.001 else _fixed(item.p, 3)
    tone = "bad" if p and item.misfit else ""
    return [_fixed(item.S_X2, 1), _fixed(item.df, 0), Entry(p, tone=tone)]
