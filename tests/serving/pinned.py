"""Small seeded platforms that cross every feature: `python -m tests.serving.pinned` digests them.

`pinned.json` was made with release 15ba48a, whose simulator was a chain of Python callbacks.
"""

import hashlib
import json
import math
import random
from dataclasses import replace

import numpy as np

from cat_sim.serving.records import KINDS, UNFINISHED
from tests.serving.harness import BANK, HYBRID, burst, exponential, simulate, step, version

COUNT = 400
STRATEGIES = [
    HYBRID,
    {"then": "d_rule", "stop": {"use": "standard_error", "error": 0.75, "max_length": 7}},
    {**HYBRID, "first": {"use": "random", "k": 2}, "then": {"use": "multistage", "k": 2}},
    {**HYBRID, "exposure": {"max": 0.4, "refresh": 12}},
]
TOTALS = ("waited", "worked", "wasted", "supplied", "paid")


class TwoHumps:
    """A user's own distribution, with a jump."""

    def quantile(self, uniforms):
        return np.where(uniforms < 0.8, 0.1 + uniforms**2 / 4, 1.5)


def scenario(seed):
    """The arguments of `simulate`. One in four has constant times only, and so is full of ties."""
    rng = random.Random(seed)
    constant = seed % 4 == 0

    def maybe(chance, **options):
        return options if rng.random() < chance else {}

    def times(mean):
        lognormal = {"use": "lognormal", "median": mean, "sigma": 0.7}
        return mean if constant else rng.choice([mean, exponential(mean), lognormal])

    def work():
        return TwoHumps() if not constant and rng.random() < 0.02 else times(rng.choice([0.25, 1]))

    def pool():
        scale = {"every": 3.07, "start_up": 4.3, "cool_down": 9}
        options = {
            "workers": rng.randint(1, 4),
            **maybe(0.3, queue=rng.randint(0, 6)),
            **maybe(0.3, outages=[{"at": 21.3, "duration": 8.3, "share": rng.choice([0.5, 1])}]),
            **maybe(0.3, stalls=[{"at": 14.5, "duration": 5}, {"at": 17, "duration": 4}]),
        }
        if rng.random() < 0.4:
            return options | maybe(0.3, autoscale={**scale, "max_workers": 7})
        hpa = maybe(0.5, use="hpa", every=15.07, utilization=0.6)
        return options | {
            "replicas": rng.randint(1, 3),
            "balance": rng.choice(["round_robin", "random", "least_busy", "sticky"]),
            **maybe(0.3, schedule=[{"at": 9.7, "replicas": 4}, {"at": 31.1, "replicas": 1}]),
            **maybe(0.3, autoscale={**scale, "max_replicas": 6, **hpa}),
        }

    def route():
        app, db, disk = ((name, work()) for name in ("app", "db", "disk"))
        return rng.choice(
            [
                [step(*app)],
                [step(*app, step(*db))],
                [step(*db), step(*app)],
                [step(*app, step(*db), step(*disk))],
                [step(*app, step(*db, step(*disk))), step(*db)],
            ]
        )

    kinds = [*KINDS, *maybe(0.5, login=1), *maybe(0.4, autosave=1)]
    if rng.random() < 0.4:
        batches = {"workers": 1, "batch": 3, "linger": rng.choice([0, 2]), "per_student": 0.25}
        platform = pool() | {"service": {kind: work() for kind in kinds}}
        platform |= maybe(0.5, diagnosis_pool=batches | maybe(0.3, queue=4))
    else:
        pools = {name: pool() for name in ("app", "db", "disk")}
        platform = {"pools": pools, "routes": {kind: route() for kind in kinds}}
    room = rng.choice([{"seats": 9}, {"rate": 0.5}, {"seats": 12, "rate": 2}])
    retry = {"attempts": 3, "backoff": rng.choice([0, 1]), "jitter": not constant}
    cheap = {"strategy": {"first": {"use": "random", "k": 4}}, "when_queue": 3}
    retraining = rng.choice([{"after": 9}, {"every": 19.9}]) | {"workers": rng.randint(0, 1)}
    return {
        "arrivals": [burst(15), burst(15, at=12)] if constant else burst(35, spread=30),
        "strategy": rng.choice(STRATEGIES),
        "think": times(4),
        "seed": seed,
        "retrain": _retrain,
        **platform,
        "cancel": rng.choice(["never", "queued", "running"]),
        **({"every": {"autosave": 5 if constant else 4.87}} if "autosave" in kinds else {}),
        **maybe(0.6, timeout=rng.choice([2, 5])),
        **maybe(0.6, retry=retry),
        **maybe(0.3, patience=times(7)),
        **maybe(0.4, reconnect={"share": 0.8, "after": times(3)}),
        **maybe(0.3, waiting_room=room | maybe(0.5, patience=times(20))),
        **maybe(0.2, fallback=cheap | maybe(0.5, first_stage=work())),
        **maybe(0.2, retraining={**retraining, "duration": 6.1, "wait": rng.random() < 0.5}),
        **maybe(0.15, until=47.7),
        **maybe(0.1, time_limit=40.1),
    }


def _retrain(in_force, arrivals, answers):
    right = np.bincount(answers.item, answers.correct - 0.5, len(BANK))
    bank = replace(BANK, intercepts=BANK.intercepts + right / 10)
    return version([release.strategy for release in in_force.releases], bank)


def digest(seed, cut=None):
    """Where the comparison is cut, a hash of all counts, and weighted sums of all times.

    That release made no diagnosis request at a deadline, so only what came before one counts.
    """
    options = scenario(seed)
    history = simulate(**options)
    visits, requests, totals = history.visits, history.requests, history.readings["pools"][-1]
    if cut is None and "time_limit" in options:
        cut = math.floor(visits["left"][visits["outcome"] == UNFINISHED].min(initial=1e6) - 0.01)
    if cut is not None:
        visits, requests = visits[visits["left"] < cut], requests[requests["ended"] < cut]
    requests = requests[
        np.lexsort([requests[name] for name in ("latency", "ended", "kind", "arrival")])
    ]
    counts = [requests[name] for name in ("arrival", "step", "kind", "outcome", "attempts")]
    counts += [requests["refused"], requests["timeouts"]]
    counts += [visits[name] for name in ("outcome", "fallback", "seen", "answered", "reconnects")]
    times = [np.append(requests["ended"], visits["left"]), requests["latency"], requests["wait"]]
    if cut is None:
        served = history.releases.served(np.arange(len(visits)))
        counts += [visits["release"], visits["diagnosed_by"], served.item, served.correct]
        times.append(np.concatenate([totals[name] for name in TOTALS]))
    whole = hashlib.sha256(repr([column.astype(int).tolist() for column in counts]).encode())
    sums = [float(f"{one @ (2 + np.sin(np.arange(len(one)))):.10g}") for one in times]
    return [cut, whole.hexdigest()[:8], *sums]


if __name__ == "__main__":
    print("[", ",\n".join(json.dumps(digest(seed)) for seed in range(COUNT)), "]", sep="\n")
