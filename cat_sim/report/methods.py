"""A methods paragraph, from the resolved scenario and the manifest."""

from collections.abc import Iterator
from typing import Any

from cat_sim.data.named import DATASETS
from cat_sim.report.results import Results
from cat_sim.report.scenario_words import Varied, labelled, strategy, with_sweep_shown, written
from cat_sim.report.vocabulary import joined

_Scenario = dict[str, Any]

_PACKAGES = {"python": "Python", "numpy": "NumPy", "scipy": "SciPy", "numba": "Numba"}
_PLATFORM = {
    "queue": "The most requests that could wait was {}.",
    "timeout": "An attempt timed out after {}.",
    "retry": "Failed attempts were retried ({}).",
    "patience": "A student's patience with a request was {}.",
    "time_limit": "The test's time limit was {}.",
    "diagnosis_pool": "Diagnosis had a pool of its own ({}).",
    "waiting_room": "There was a waiting room ({}).",
    "outages": "Workers went down: {}.",
    "stalls": "Workers stalled: {}.",
    "autoscale": "The pool scaled with the load ({}).",
    "fallback": "Under load there was a fallback test ({}).",
    "retraining": "The models were retrained on what was served ({}).",
}
_CALIBRATION = ("correlated", "slope_prior", "intercept_prior")
_SCORED_ON_ANSWERS = ("log_loss", "accuracy", "auc", "prediction_rmse", "doa")


def methods(results: Results) -> str:
    scenario, study = with_sweep_shown(results), results.manifest.study
    design = {"cold_start": _cold_start, "diagnosis": _diagnosis, "platform": _platform}[study]
    parts = [
        *_software(results, scenario),
        *_credits(results),
        *_data(scenario["data"]),
        *_students(scenario),
        *design(scenario),
        *_scoring(results, scenario),
        *_intervals(results),
    ]
    return " ".join(parts)


def _datasets(results: Results) -> list[str]:
    """Each named dataset that the run used, and whose it is."""
    scenario = results.scenario
    sweep = scenario.get("sweep") or {}
    names = [data.get("dataset") for data in (scenario["data"], *sweep.get("data", ()))]
    named = [DATASETS[n] for n in dict.fromkeys([*names, *sweep.get("data.dataset", ())]) if n]
    return [f"{one.description.replace(': ', ' [')}; {one.credit}]" for one in named]


def _software(results: Results, scenario: _Scenario) -> Iterator[str]:
    packages, replications = results.manifest.packages, scenario["replications"]
    used = ", ".join(f"{label} {packages[n]}" for n, label in _PACKAGES.items() if n in packages)
    yield (
        f"The simulation was run with cat-sim {packages['cat-sim']} ({used}), from seed "
        f"{written(scenario['seed'])}, in {written(replications)} "
        f"replication{'' if replications == 1 else 's'}."
    )
    if len(results.keys) > 1:
        yield f"Every combination of the values of {joined(results.keys, 20)} was run."
    if failures := results.manifest.failures:
        yield f"Of the {len(results.manifest.cells):,} settings, {len(failures):,} failed to run."


def _credits(results: Results) -> Iterator[str]:
    if named := _datasets(results):
        yield f"The data, from the R package CDM 8.2-6, were {joined(named)}."


def _data(data: Any) -> Iterator[str]:
    if not isinstance(data, dict):
        yield f"The data were {data}."
        return
    if isinstance(made := data.get("synthetic"), dict):
        yield (
            (
                "The data were synthetic: {students} students each answered {answers} of {items} "
                "items, on {concepts} concept(s)."
            )
            .format(**made)
            .replace("(s)", "s" * (made["concepts"] != 1))
        )
    elif made:
        yield f"The data were synthetic: {made}."
    if data.get("responses"):
        qmatrix = written(data["qmatrix"], "qmatrix") if data.get("qmatrix") else ""
        yield (
            f"The answers were read from {written(data['responses'], 'responses')}"
            f"{f', and the Q-matrix from {qmatrix}' if qmatrix else ''}; of repeated answers, "
            f"the {data['attempts']} was kept."
        )
    if data.get("bank"):
        kind = "a synthetic bank" if isinstance(data["bank"], dict) else "a bank"
        yield f"Item parameters were known, from {kind} ({written(data['bank'], 'bank')})."
    if data.get("correlation") is not None:
        yield f"The true correlation of abilities was {written(data['correlation'])}."


def _has_known_items(data: Any) -> bool:
    """From a bank, or from a saved model that stands in for the data."""
    if not isinstance(data, dict):
        return False
    return bool(data.get("bank")) or not any(map(data.get, ("dataset", "responses", "synthetic")))


def _students(scenario: _Scenario) -> Iterator[str]:
    data, population = scenario["data"], scenario.get("population")
    known = _has_known_items(data)
    if population is None:
        recorded = not known or data.get("responses") or data.get("dataset")
        population = {"use": "replay" if recorded else "synthetic"}
    if not isinstance(population, dict):
        yield f"The tested students were {population}."
    elif population.get("use", "replay") == "replay":
        yield "The tested students gave their recorded answers."
    else:
        kept = (key for key in population if key not in ("returning", "past"))
        shown = {key: population[key] for key in kept if population[key] or key == "correlation"}
        yield f"The tested students were {written(shown)}."
    if isinstance(population, dict) and (returning := population.get("returning")):
        yield (
            f"Known students returned too{' in some settings' * isinstance(returning, Varied)}, "
            f"with a share of {written(population.get('past', 0.5))} of their answers as a past."
        )
    if known:
        return
    if scenario.get("folds"):
        yield f"Students were cross-validated in {written(scenario['folds'])} stratified folds."
    elif scenario.get("setting") == "transductive":
        yield "Every student was both trained on and scored (the transductive setting)."
    else:
        yield f"A share p_n = {written(scenario['p_n'])} of students was kept out of training."


def _tests(scenario: _Scenario) -> Iterator[str]:
    model, data = scenario["model"], scenario["data"]
    if isinstance(model, dict) and _has_known_items(data):
        model = {key: value for key, value in model.items() if key not in _CALIBRATION}
    yield f"Tests were steered by {written(model)}."
    if scenario.get("diagnoser"):
        yield f"Diagnoses and predictions came from {written(scenario['diagnoser'])}."
    if isinstance(listed := scenario["strategies"], dict):
        yield labelled("strategy", "strategies", {k: strategy(v) for k, v in listed.items()})
    else:
        yield f"The strategies were {listed}."


def _cold_start(scenario: _Scenario) -> Iterator[str]:
    yield from _tests(scenario)
    if scenario.get("k"):
        yield f"Tests were scored at k = {written(scenario['k'])} items."


def _diagnosis(scenario: _Scenario) -> Iterator[str]:
    if isinstance(listed := scenario["diagnosers"], dict):
        yield labelled("model", "models", {label: written(one) for label, one in listed.items()})
    else:
        yield f"The models were {listed}."
    if isinstance(scenario.get("setting"), Varied):
        yield f"The setting was {scenario['setting']}."
    if scenario.get("retrained"):
        yield f"We also retrained {written(scenario['retrained'])} with the new students."
    if scenario.get("k"):
        yield f"Predictions were also made from k = {written(scenario['k'])} random answers."


def _platform(scenario: _Scenario) -> Iterator[str]:
    def timed(holder: dict[str, Any], key: str) -> str:
        return written(holder[key], key, timed=True)

    yield from _tests(scenario)
    yield "The platform was a discrete-event simulation."
    yield f"Arrivals were {timed(scenario, 'arrivals')}."
    if scenario.get("think_time"):
        yield f"Think times were {timed(scenario, 'think_time')}."
    else:
        yield "Think times were lognormal: fitted to any recorded times, or else with median 30 s."
    if isinstance(platform := scenario["platform"], dict):
        yield f"The number of workers was {timed(platform, 'workers')}."
        yield f"Service times were: {timed(platform, 'service')}."
        for key, text in _PLATFORM.items():
            if platform.get(key) not in (None, []):
                yield text.format(timed(platform, key))
        if platform.get("timeout"):
            yield f"The policy for cancelling timed-out attempts was: {platform['cancel']}."
    else:
        yield f"The platform was {platform}."
    if scenario.get("warm_up"):
        yield f"Steady runs had a warm-up of {timed(scenario, 'warm_up')}."
    if scenario.get("until"):
        yield f"The run was cut off at {timed(scenario, 'until')}."


def _scoring(results: Results, scenario: _Scenario) -> Iterator[str]:
    if not results.having(_SCORED_ON_ANSWERS):
        return
    if scenario["held_out"] == 0:
        yield "Predictions were scored on all of a student's answers, those already seen included."
        return
    yield (
        f"Predictions were scored on a share of {written(scenario['held_out'])} of each student's "
        "items, held out from everything else."
    )
    if any(cell.get("held_out") == 0 for cell in results.manifest.cells):
        yield "With a share of 0, they were scored on all answers, those already seen included."


def _intervals(results: Results) -> Iterator[str]:
    unit = "replications" if results.manifest.study == "platform" else "students"
    if results.summary["low"].isna().all():
        yield f"There were too few {unit} for intervals."
        return
    counts = results.summary.groupby("cell")["n"].max()
    count = " to ".join(dict.fromkeys(f"{n:,}" for n in (counts.min(), counts.max())))
    wilson = "max_exposure" in results.metrics and unit == "students"
    yield (
        f"Intervals are 95% t intervals over {unit} (n = {count})"
        f"{', and Wilson intervals for peak exposure' * wilson}."
    )
    if len(results.names) > 1:
        yield (
            "Rivals met the same students and answers, so differences are paired; their intervals "
            "are not adjusted for multiple comparisons."
        )
