"""A methods paragraph, from the resolved scenario and the manifest."""

from collections.abc import Iterator
from copy import deepcopy
from pathlib import PureWindowsPath
from typing import Any

from cat_sim.data.named import DATASETS
from cat_sim.report.results import Results, spelt
from cat_sim.report.vocabulary import capital, duration, joined, quoted

_MOST_LISTED = 12
_PACKAGES = {"python": "Python", "numpy": "NumPy", "scipy": "SciPy", "numba": "Numba"}
_DURATIONS = (
    *("at", "duration", "spread", "day", "mean", "median", "value", "timeout", "time_limit"),
    *("backoff", "max_backoff", "linger", "per_student", "every", "start_up", "cool_down"),
    *("warm_up", "until", "window"),
)
_PLATFORM_PARTS = (
    *("queue", "timeout", "retry", "patience", "time_limit", "diagnosis_pool", "waiting_room"),
    *("outages", "stalls", "autoscale", "fallback", "retraining"),
)


class _Varied(str):
    """Stands where the sweep changes a value, since the stored scenario has only its first."""


def methods(results: Results) -> str:
    scenario, study = _with_sweep_shown(results), results.manifest.study
    design = {"cold_start": _cold_start, "diagnosis": _diagnosis, "platform": _platform}[study]
    parts = [
        *_software(results, scenario),
        *_data(results, scenario),
        *_students(scenario),
        *design(scenario),
        *_scoring(results, scenario),
        *_intervals(results),
    ]
    return " ".join(parts)


def _with_sweep_shown(results: Results) -> dict[str, Any]:
    scenario = deepcopy(results.scenario)
    for key in results.keys:
        values = dict.fromkeys(spelt(cell[key]) for cell in results.manifest.cells)
        holder, (*path, last) = scenario, key.split(".")
        for step in path:
            if isinstance(holder, list):
                holder = holder[int(step)]
            else:
                inner = holder.get(step)
                if not isinstance(inner, dict | list):
                    holder[step] = {} if inner is None else {"use": inner}
                holder = holder[step]
        varied = _Varied(joined(values, _MOST_LISTED, "or"))
        holder[int(last) if isinstance(holder, list) else last] = varied  # type: ignore[index]
    return scenario


def _written(value: Any, key: str = "", timed: bool = False) -> str:
    """A value, or a component as `name (option = value, ...)`. `timed` gives durations units."""
    if isinstance(value, list):
        return joined((_written(one, key, timed) for one in value), _MOST_LISTED)
    if isinstance(value, dict):
        options = {k: v for k, v in value.items() if k != "use" and v not in (None, [], {})}
        if value.get("use") == "constant":
            return _written(value["value"], "value", timed)
        listed = ", ".join(f"{k} = {_nested(v, k, timed)}" for k, v in options.items())
        name = value.get("use")
        return f"{name} ({listed})" if name and listed else str(name or listed)
    if timed and type(value) in (int, float):
        if key in _DURATIONS:
            return duration(value)
        if key == "rate":
            return f"{spelt(value)}/s"
    if type(value) is str and key in ("responses", "qmatrix", "bank", "file", "path", "folder"):
        return PureWindowsPath(value).name  # It splits at either kind of slash.
    return spelt(value)


def _nested(value: Any, key: str, timed: bool) -> str:
    if isinstance(value, list):
        inner = [_nested(one, key, timed) for one in value[:_MOST_LISTED]]
        return f"[{', '.join(inner)}{', …' * (len(value) > _MOST_LISTED)}]"
    text = _written(value, key, timed)
    return f"({text})" if isinstance(value, dict) and "use" not in value else text


def _software(results: Results, scenario: dict[str, Any]) -> Iterator[str]:
    packages = results.manifest.packages
    used = ", ".join(f"{label} {packages[n]}" for n, label in _PACKAGES.items() if n in packages)
    replications = scenario["replications"]
    yield (
        f"We ran a simulation with cat-sim {packages['cat-sim']} ({used}), with seed "
        f"{_written(scenario['seed'])} and {_written(replications)} "
        f"replication{'' if replications == 1 else 's'}."
    )
    if len(results.keys) > 1:
        yield f"Every combination of {joined(results.keys)} was run."


def _data(results: Results, scenario: dict[str, Any]) -> Iterator[str]:
    data = scenario["data"]
    if not isinstance(data, dict):
        yield f"The data were {data}."
        return
    if data.get("dataset"):
        names = dict.fromkeys(
            c.get("data.dataset", data["dataset"]) for c in results.manifest.cells
        )
        credits = [f"{quoted(DATASETS[n].description)} ({DATASETS[n].credit})" for n in names]
        yield f"The answers were {joined(credits)}, as distributed in the R package CDM 8.2-6."
    if isinstance(made := data.get("synthetic"), dict):
        sizes = {key: _written(value) for key, value in made.items()}
        yield (
            "The training data were synthetic: {students} students each answered {answers} of "
            "{items} items on {concepts} concepts.".format(**sizes)
        )
    elif made:
        yield f"The training data were synthetic: {made}."
    if data.get("responses"):
        qmatrix = _written(data["qmatrix"], "qmatrix") if data.get("qmatrix") else ""
        yield (
            f"The answers were read from {_written(data['responses'], 'responses')}"
            f"{f', and the Q-matrix from {qmatrix}' if qmatrix else ''}; of repeated answers, "
            f"the {data['attempts']} was kept."
        )
    if data.get("bank"):
        kind = "a made-up bank" if isinstance(data["bank"], dict) else "a bank"
        yield f"Item parameters were known, from {kind} ({_written(data['bank'], 'bank')})."
    if data.get("correlation") is not None:
        yield f"The correlation of abilities was {_nested(data['correlation'], '', False)}."


def _students(scenario: dict[str, Any]) -> Iterator[str]:
    data, population = scenario["data"], scenario.get("population")
    known = isinstance(data, dict) and data.get("bank")
    if population is None:
        population = {"use": "synthetic" if known and not data.get("responses") else "replay"}
    if not isinstance(population, dict):
        yield f"The students were {population}."
    elif population.get("use") == "replay":
        yield "Students gave the answers that the data record for them."
    else:
        shown = {k: v for k, v in population.items() if v and k not in ("returning", "past")}
        yield f"The tested students were simulated: {_written(shown)}."
    if isinstance(population, dict) and population.get("returning"):
        yield (
            f"Known students returned too (returning = {_written(population['returning'])}), with "
            f"a share {_written(population['past'])} of their answers as their past."
        )
    if scenario.get("folds") and not known:
        yield f"Students were cross-validated in {_written(scenario['folds'])} stratified folds."
    elif scenario.get("setting") == "transductive":
        yield "Every student was both trained on and scored (the transductive setting)."
    elif not known:
        yield f"A share p_n = {_written(scenario['p_n'])} of students was kept out of training."


def _tests(scenario: dict[str, Any]) -> Iterator[str]:
    yield f"The model that steered the tests was {_written(scenario['model'])}."
    if scenario.get("diagnoser"):
        yield f"Students were diagnosed, and their answers predicted, by {_written(scenario['diagnoser'])}."
    yield _labelled("strategy", "strategies", scenario["strategies"])


def _labelled(one: str, many: str, things: Any) -> str:
    if not isinstance(things, dict):
        return f"The {many} were {things}."
    told = [f"{quoted(label)}: {_written(thing)}" for label, thing in things.items()]
    rest = len(told) - _MOST_LISTED
    listed = "; ".join(told[:_MOST_LISTED]) + (f"; and {rest} more" if rest > 0 else "")
    return f"The {one} was {listed}." if len(told) == 1 else f"The {many} were {listed}."


def _cold_start(scenario: dict[str, Any]) -> Iterator[str]:
    yield from _tests(scenario)
    if scenario.get("k"):
        yield f"Tests were scored after {_written(scenario['k'])} items."


def _diagnosis(scenario: dict[str, Any]) -> Iterator[str]:
    yield _labelled("model", "models", scenario["diagnosers"])
    if isinstance(scenario.get("setting"), _Varied):
        yield f"The setting was {scenario['setting']}."
    if scenario.get("retrained"):
        yield f"For comparison, {_written(scenario['retrained'])} was retrained with the new students."
    if scenario.get("k"):
        yield f"Predictions were also made from {_written(scenario['k'])} answers drawn at random."


def _platform(scenario: dict[str, Any]) -> Iterator[str]:
    def timed(holder: dict[str, Any], key: str) -> str:
        return _written(holder[key], key, timed=True)

    yield from _tests(scenario)
    yield f"The platform was a discrete-event simulation. Arrivals were {timed(scenario, 'arrivals')}."
    if scenario.get("think_time"):
        yield f"Think times were {timed(scenario, 'think_time')}."
    else:
        yield "Think times were fitted to the data's, or else lognormal (median = 30 s, sigma = 0.6)."
    platform = scenario["platform"]
    if isinstance(platform, dict):
        yield f"There were {timed(platform, 'workers')} workers. Service times: {timed(platform, 'service')}."
        for key in (key for key in _PLATFORM_PARTS if platform.get(key) not in (None, [])):
            yield f"{capital(key.replace('_', ' '))}: {timed(platform, key)}."
    else:
        yield f"The platform was {platform}."
    for key in (key for key in ("warm_up", "until") if scenario.get(key)):
        yield f"{'Warm-up' if key == 'warm_up' else 'Cut off at'}: {timed(scenario, key)}."


def _scoring(results: Results, scenario: dict[str, Any]) -> Iterator[str]:
    if not results.having(["log_loss", "accuracy", "auc", "prediction_rmse", "doa"]):
        return
    held_out = scenario["held_out"]
    if held_out == 0:
        yield "Predictions were scored on all of a student's answers, the asked ones included."
        return
    yield (
        f"Predictions were scored on a share {_written(held_out)} of each student's items, which "
        "no strategy could ask and no model could see."
    )
    if any(cell.get("held_out") == 0 for cell in results.manifest.cells):
        yield "With a share of 0, they were scored on all answers, the asked ones included."


def _intervals(results: Results) -> Iterator[str]:
    if results.summary["low"].isna().all():
        yield "There were too few independent units for intervals."
        return
    unit = "replications" if results.manifest.study == "platform" else "students"
    least, most = (f"{n:,}" for n in results.summary.groupby("cell")["n"].max().agg(["min", "max"]))
    count = least if least == most else f"{least} to {most}"
    yield f"Intervals are 95% Student's t intervals over {unit} (n = {count})."
    if "max_exposure" in results.metrics and unit == "students":
        yield "That of peak exposure is Wilson's."
    if len(results.names) > 1:
        yield (
            "Rivals met the same students and answers, so differences are paired; their intervals "
            "are not adjusted for multiple comparisons."
        )
