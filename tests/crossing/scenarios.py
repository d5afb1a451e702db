"""Small random scenarios that cross the features, with the facts needed to check their runs."""

import re
from dataclasses import dataclass
from random import Random

import numpy as np
import pandas as pd

AREAS = ["1.1", "1.10", "2"]


@dataclass
class Case:
    scenario: dict
    items: dict
    """Item id -> its attributes, a 0 or 1 for each concept, and its `top` score."""
    recorded: dict
    """Student -> item -> score, for those in the file of answers."""


def drawn(seed, folder):
    """Write the files of a scenario into `folder`. Many of the combinations cannot work."""
    dice = Dice(seed)
    items, data, recorded = _data(dice, np.random.default_rng(seed), folder)
    scenario = {"study": dice.weighted(cold_start=6, platform=2), "seed": seed, "data": data}
    scenario |= _students(dice, data) | _model(dice, data, items)
    scenario["strategies"] = {"x": _strategy(dice, items, scenario)}
    if dice.chance(0.15):
        scenario["strategies"]["y"] = _strategy(dice, items, scenario)
    scenario |= _platform(dice) if scenario["study"] == "platform" else _cold_start(dice, scenario)
    _add_behaviors(dice, scenario, items)
    items = items.drop(_add_pretest(dice, scenario, items))
    if scenario["study"] == "platform" and dice.chance(0.6):
        _add_network(dice, scenario)
    if scenario["study"] != "new_items":
        scenario |= dice.maybe(0.3, targets={"test_length": {"max": dice.choice([4.5, 6.5])}})
    return Case(scenario, items.to_dict("index"), recorded)


class Dice(Random):
    def chance(self, probability):
        return self.random() < probability

    def weighted(self, **weights):
        return self.choices(list(weights), list(weights.values()))[0]

    def maybe(self, probability, **keys):
        return keys if self.chance(probability) else {}


def _concepts_of(items):
    return [name for name in items if name.startswith("concept")]


def _data(dice, rng, folder):
    size, concepts = dice.choice([24, 36]), dice.choice([1, 1, 1, 3])
    model = dice.weighted(two=6, three=1, graded=2)
    needs = np.eye(concepts, dtype=int)[np.arange(size) % concepts]
    needs[rng.random(size) < 0.2, 0] = 1
    slopes, easiness = needs * rng.uniform(0.6, 2.2, needs.shape), rng.normal(size=size)
    steps = easiness[:, None] + ([0.6, -0.6] if model == "graded" else [0])
    items = pd.DataFrame(
        {"area": rng.permutation(AREAS * (size // 3)), "words": rng.integers(20, 200, size)},
        pd.Index([f"q{number}" for number in range(size)], name="item"),
    )
    if dice.chance(0.2):
        items["passage"] = [f"p{n // 3}" if n < size / 2 else "" for n in range(size)]
    items.to_csv(folder / "items.csv")
    names = [f"concept{number + 1}" for number in range(concepts)]
    qmatrix = pd.DataFrame(needs, items.index, names)
    data, recorded = {"attributes": str(folder / "items.csv")}, {}
    kind = dice.weighted(bank=5, fitted=4, both=1)
    if kind != "fitted":
        bank = pd.DataFrame(slopes, items.index, [f"a{n + 1}" for n in range(concepts)])
        bank[["d1", "d2"] if model == "graded" else ["d"]] = steps
        bank.assign(**({"g": 0.2} if model == "three" else {})).to_csv(folder / "bank.csv")
        data["bank"] = str(folder / "bank.csv")
    else:
        qmatrix.to_csv(folder / "qmatrix.csv")
        data["qmatrix"] = str(folder / "qmatrix.csv")
        data |= {"item_model": "graded"} if model == "graded" else {}
    if kind != "bank":
        recorded = _write_answers(dice, rng, slopes, steps, items.index, folder / "answers.csv")
        data["responses"] = str(folder / "answers.csv")
    return items.join(qmatrix).assign(top=steps.shape[1]), data, recorded


def _write_answers(dice, rng, slopes, steps, ids, path):
    abilities = rng.normal(size=(120, slopes.shape[1]))
    logits = abilities @ slopes.T + rng.logistic(size=(120, len(ids)))
    scores = pd.DataFrame((logits[:, :, None] + steps > 0).sum(axis=2), columns=ids.rename(None))
    scores.index = pd.Index([f"s{number}" for number in range(120)], name="student")
    scores = scores.where(rng.random(scores.shape) < dice.choice([1, 1, 0.6])).astype("Int64")
    scores.assign(school=rng.choice(["north", "south"], 120)).to_csv(path)
    return {student: row.dropna().to_dict() for student, row in scores.iterrows()}


def _students(dice, data):
    returning = dice.maybe(0.25 if "qmatrix" in data else 0, returning=True)
    if "responses" in data and dice.chance(0.65):
        keys = dice.maybe(0.3, held_out=dice.choice([0, 0.3])) | {"p_n": 0.4}
        return keys | {"population": {"use": "replay"} | returning}
    population = {"use": dice.weighted(synthetic=8, dina=1), "students": 60} | returning
    population |= dice.maybe(0.2, shift=1.0) | dice.maybe(0.1, grid=[-1, 1])
    population |= dice.maybe(0.1, slope_error=0.3)
    return {"population": population} | dice.maybe(0.1, held_out=0.2)


def _model(dice, data, items):
    if "bank" in data and "responses" not in data and dice.chance(0.15):
        data["calibration"] = {"students": 150, "answers": 12}
    kind = dice.weighted(gdm=10, gdina=2, covariates=2) if "qmatrix" in data else "gdm"
    if kind == "covariates":
        return {"model": {"use": "gdm", "covariates": ["school"]}}
    if kind == "gdm" and len(_concepts_of(items)) == 1 and dice.chance(0.4):
        return {"model": {"use": "gdm", "estimator": dice.choice(["eap", "ml", "warm"])}}
    return {"model": {"use": kind}}


def _strategy(dice, items, scenario):
    length, diagnostic = dice.randint(4, 8), scenario["model"]["use"] == "gdina"
    shape = dice.weighted(rule=5, first_then=4, first=1, form=1, panel=1.5)
    if shape == "panel":
        return {"panel": _panel(dice, items)} | dice.maybe(0.2, stop={"length": length})
    strategy = {"stop": _stop(dice, length, diagnostic)}
    if shape == "form" or (shape == "first_then" and dice.chance(0.15)):
        listed = dice.sample(list(items.index), length if shape == "form" else 3)
        strategy["first"] = {"use": "fixed", "items": listed} | dice.maybe(0.5, order="listed")
    elif shape != "rule":
        stages = ["initiald", "initiald", "random", "greedy_volume", "tempered", "uncertainty"]
        strategy["first"] = {"use": dice.choice(stages)}
    if shape == "first_then":
        strategy["first"]["k"] = dice.randint(2, 3)
    if shape in ("rule", "first_then"):
        strategy["then"] = _rule(dice, diagnostic)
    return strategy | _limits(dice, items, length)


def _rule(dice, diagnostic):
    if diagnostic:
        return dice.choice(["pwkl", "gdi", "jsd", "random"])
    plain = ["max_info", "d_rule", "a_rule", "t_rule", "kl", "uncertainty", "random"]
    spreading = ["a_stratified", "progressive", {"use": "randomesque", "n": 3}]
    return dice.choice([*plain, *spreading, {"use": "multistage", "k": 2}])


def _stop(dice, length, diagnostic):
    if dice.chance(0.6):
        return {"length": length}
    rules = [
        {"use": "standard_error", "error": 0.6},
        {"use": "standard_error", "error": 0.7},
        {"use": "classification", "confidence": 0.8},
        {"use": "sprt", "cut": 0.0, "delta": 0.6},
    ]
    rule = {"use": "posterior"} if diagnostic else dice.choice(rules)
    return rule | {"max_length": length + 2} | dice.maybe(0.5, min_length=3)


def _limits(dice, items, length):
    ids, concept = list(items.index), dice.choice(_concepts_of(items))
    limits = dice.maybe(0.25, exposure={"max": dice.choice([0.3, 0.45, 0.6])})
    limits |= dice.maybe(0.15, enemies=[dice.sample(ids, 4), dice.sample(ids, 6)])
    if len(_concepts_of(items)) > 1:
        limits |= dice.maybe(0.4, content={concept: dice.choice([{"min": 2}, {"max": 1}])})
    kind = dice.weighted(free=6, balance=2, constraints=2)
    if kind == "balance":
        shares = dice.choice([[0.5, 0.25, 0.25], [0.5, 0.5, 0]])
        limits["balance"] = {"by": "area", "shares": dict(zip(AREAS, shares, strict=True))}
    elif kind == "constraints":
        limits["constraints"] = dice.sample(_constraints(dice, ids, length), 2)
    return limits


def _constraints(dice, ids, length):
    def among(count):
        return "ID %in% c({})".format(", ".join(f'"{one}"' for one in dice.sample(ids, count)))

    return [
        {"per": "area", "min": 1},
        {"where": 'area == "1.10"', "min": 2, "max": 3},
        {"sum": "words", "max": 100 * length},
        {"average": "words", "min": 110},
        {"include": among(1)},
        {"exclude": among(5)},
        {"enemies": among(5)},
        {"all_or_none": among(2)},
    ]


def _panel(dice, items):
    ids = dice.sample(list(items.index), 9)
    modules = [
        {"module": name, "stage": stage, "items": ids[3 * at : 3 * at + 3]}
        for at, (name, stage) in enumerate([("start", 1), ("easy", 2), ("hard", 2)])
    ]
    route = {"from": "start", "lower_module": "easy", "upper_module": "hard"}
    routing = [route | {"theta_cut": 0, "score_cut": 2}]
    by = dice.choice(["information", "ability", "score"])
    return {"modules": modules, "routing": routing, "route": by}


def _cold_start(dice, scenario):
    replayed = scenario["population"]["use"] == "replay"
    keys = dice.maybe(0.25 if replayed else 0, folds=2) | dice.maybe(0.1, replications=2)
    return keys | dice.maybe(0.2, k=[2, 5])


def _add_behaviors(dice, scenario, items):
    if scenario["study"] == "cold_start":
        think = dice.choice(["5s", {"use": "lognormal", "median": "5s", "sigma": 0.7}])
        scenario |= dice.maybe(0.25, think_time=think, time_limit="27s")
    if dice.chance(0.03 if scenario["population"]["use"] == "replay" else 0.5):
        behaviors = [
            {"use": "early_slips", "items": 2},
            {"use": "fatigue", "drop": 0.1},
            {"use": "rapid_guessing", "after": "12s", "chance": 0},
            {"use": "preknowledge", "sources": 2},
            {"use": "preknowledge", "items": dice.sample(list(items.index), 8)},
        ]
        chosen = dice.sample(behaviors, dice.randint(1, 2))
        scenario["population"]["behaviors"] = [one | dice.maybe(0.5, share=0.5) for one in chosen]


def _add_pretest(dice, scenario, items):
    """Returns the new items. A strategy `bare` is `x` without its slots."""
    if dice.chance(0.65):
        return []
    new = dice.sample(
        [one for one in items.index if not re.search(rf"\b{one}\b", str(scenario))], 3
    )
    scenario["new_items"], strategies = new, scenario["strategies"]
    bare = strategies["x"].copy()
    for strategy in strategies.values():
        assign = dice.choice(["random", "initiald", "d_optimal"])
        strategy["pretest"] = {"slots": dice.randint(1, 3), "assign": assign}
    if scenario["study"] == "cold_start" and dice.chance(0.25):
        for key in ("held_out", "folds", "think_time", "time_limit"):
            scenario.pop(key, None)
        scenario |= {"study": "new_items", "k": [0, 8], "replications": 1}
    elif scenario["study"] == "cold_start":
        strategies["bare"] = bare
    return new


def _add_network(dice, scenario):
    """Pods and a database in place of the one queue."""
    platform = scenario["platform"]
    app = {"replicas": 2, "workers": platform.pop("workers")} | dice.maybe(0.5, cores=1)
    calls = [{"delay": "2ms"}, {"pool": "db", "service": "20ms", "chance": 0.5}]
    times = platform.pop("service") | {"save": "10ms"}
    platform["pools"] = {"app": app, "db": {"workers": 1}}
    platform["routes"] = {
        kind: [{"pool": "app", "service": time, "calls": calls}] for kind, time in times.items()
    }
    platform |= {"visit": {"answer": ["save"]}} | dice.maybe(0.3, closes=28)
    scenario |= dice.maybe(0.3, uncertain={"platform.pools.app.slowdown": [0.8, 2]})


def _platform(dice):
    service = {"first_stage": "100ms", "next_item": "50ms", "diagnosis": "30ms"}
    platform = {"workers": dice.choice([1, 8]), "service": service}
    platform |= dice.maybe(0.3, timeout="1s", retry={"attempts": 2})
    platform |= dice.maybe(0.2, time_limit="30s")
    arrivals = {"use": "burst", "students": 60, "at": 0, "spread": "10s"}
    return {"arrivals": arrivals, "think_time": "5s", "platform": platform}
