"""A resolved scenario's values, as words."""

from pathlib import PureWindowsPath
from typing import Any

from cat_sim.report.results import Results
from cat_sim.report.swept_values import spelt
from cat_sim.report.vocabulary import DURATIONS, TIMED, duration, joined, quoted

MOST_LISTED = 12

_COMPONENTS = {
    "gdm": "the General Diagnostic Model",
    "icdm": "the Inductive Cognitive Diagnosis Model",
    "item_mean": "each item's share of right answers",
    "saved": "a saved model",
    "initiald": "InitialD, an exact k-DPP",
    "random": "random choice",
    "uncertainty": "greatest uncertainty",
    "greedy_volume": "greedy volume",
    "tempered": "the tempered D-rule",
    "fixed": "a fixed form",
    "d_rule": "the D-rule",
    "a_rule": "the A-rule",
    "t_rule": "the T-rule",
    "kl": "the Kullback-Leibler rule",
    "among_best": "a draw among the best items",
    "multistage": "multistage DPP bundles",
    "standard_error": "a standard error",
    "classification": "a classification",
    "poisson": "Poisson",
    "piecewise": "Poisson with a piecewise rate",
    "daily": "Poisson with a daily profile",
    "burst": "a burst",
    "trace": "a recorded trace",
    "sum": "a sum",
    "samples": "drawn from measured samples",
    "fitted": "lognormal, fitted to the data",
    **{name: name.upper() for name in ("mirt", "dina", "ncdm")},
    "kancd": "KaNCD",
}
_IDLE = {
    **dict.fromkeys(("student_concepts", "edge_dropout", "transformation"), True),
    "item_sigma": 0,
    "student_sigma": 0,
    "best_of": 1,
    "device": "auto",
    "variant": "default",
}
"""At these values, an option is no part of the method."""
_FILES = ("responses", "qmatrix", "bank", "file", "path", "folder")


class Varied(str):
    """Stands where the sweep changes a value, since the stored scenario has only its first."""


def with_sweep_shown(results: Results) -> dict[str, Any]:
    scenario = results.scenario
    for key in results.keys:
        last, timed = key.rpartition(".")[2], key.startswith(TIMED)
        values = (_option(value, last, timed) for value in results.scenario["sweep"][key])
        scenario = _replaced(scenario, key, Varied(joined(values, MOST_LISTED, "or")))
    return scenario


def written(value: Any, key: str = "", timed: bool = False) -> str:
    """A value, or a component as `name (option = value, ...)`. `timed` gives times their units."""
    if isinstance(value, list):
        return joined((_option(one, key, timed) for one in value), MOST_LISTED)
    if isinstance(value, dict):
        return _component(value, timed)
    if timed and type(value) in (int, float) and key in (*DURATIONS, "rate"):
        return f"{spelt(value)}/s" if key == "rate" else duration(value, 6)
    if type(value) is str and key in _FILES:
        return PureWindowsPath(value).name  # It splits at either kind of slash.
    return spelt(value)


def strategy(options: Any) -> str:
    if not isinstance(options, dict):
        return written(options)
    rest = {key: value for key, value in options.items() if value}
    first, then, stop = (rest.pop(key, None) for key in ("first", "then", "stop"))
    parts = [f"a bundle by {written(first)}"] if first else []
    if then:
        parts.append(f"{'then ' * bool(first)}items by {written(then)}")
    if isinstance(stop, dict) and "length" in stop and stop.get("use", "length") == "length":
        parts.append(f"to a length of {written(stop['length'])}")
    elif stop:
        parts.append(f"until {written(stop)}")
    parts += [f"with {key} {_option(value, key, False)}" for key, value in rest.items()]
    return ", ".join(parts)


def labelled(one: str, many: str, told: dict[str, str]) -> str:
    """A sentence on the strategies or models, each under its label."""
    parts = [f"{quoted(label)}, {text}" for label, text in told.items()]
    rest = len(parts) - MOST_LISTED
    listed = "; ".join(parts[:MOST_LISTED]) + (f"; and {rest} more" if rest > 0 else "")
    return f"The {one} was {listed}." if len(parts) == 1 else f"The {many} were: {listed}."


def _component(value: dict[str, Any], timed: bool) -> str:
    use = value.get("use", "")
    if use == "constant":
        return written(value["value"], "value", timed)
    options = [
        f"{key} = {_option(one, key, timed)}"
        for key, one in value.items()
        if key != "use" and one not in (None, [], {}, _IDLE.get(key))
    ]
    name, listed = _COMPONENTS.get(use, use), ", ".join(options)
    return f"{name} ({listed})" if name and listed else name or listed


def _option(value: Any, key: str, timed: bool) -> str:
    if isinstance(value, list):
        inner = [_option(one, key, timed) for one in value[: 2 * MOST_LISTED]]
        return f"[{', '.join(inner)}{', …' * (len(value) > len(inner))}]"
    text = written(value, key, timed)
    return f"({text})" if isinstance(value, dict) and "use" not in value else text


def _replaced(tree: Any, dotted: str, value: Varied) -> Any:
    if not dotted:
        return value
    if isinstance(tree, list):
        place, _, rest = dotted.partition(".")
        return [_replaced(x, rest, value) if at == int(place) else x for at, x in enumerate(tree)]
    if not isinstance(tree, dict):
        tree = {} if tree is None else {"use": tree}
    # A label may have dots of its own.
    matches = [key for key in tree if f"{dotted}.".startswith(f"{key}.")]
    key = max(matches, key=len, default=dotted.partition(".")[0])
    return {**tree, key: _replaced(tree.get(key), dotted[len(key) + 1 :], value)}
