"""A platform on a small known bank, without a scenario."""

import numpy as np
from pydantic import TypeAdapter

import cat_sim.selection  # noqa: F401
from cat_sim.data.populations import SyntheticStudents
from cat_sim.data.synthetic import synthetic_bank
from cat_sim.draws import Draws
from cat_sim.engine import Strategy, prepare_release
from cat_sim.models.gdm import FittedGDM
from cat_sim.serving.options import Platform
from cat_sim.serving.records import KINDS, OUTCOMES
from cat_sim.serving.simulation import Simulation
from cat_sim.serving.workload.arrivals import AnyArrivals, arrival_times, end_of_arrivals
from cat_sim.serving.workload.sessions import ArrivingStudents, ModelVersion
from cat_sim.serving.workload.think_times import ThinkTime, ThinkTimeModel

BANK = synthetic_bank(40, 2, Draws())
HYBRID = {"first": {"use": "random", "k": 3}, "then": "d_rule", "stop": {"length": 5}}
ONE_ITEM = {"first": {"use": "random", "k": 1}}

_load, _think = TypeAdapter(AnyArrivals).validate_python, TypeAdapter(ThinkTime).validate_python


def exponential(mean):
    return {"use": "exponential", "mean": mean}


def burst(students, at=0, spread=0):
    return {"use": "burst", "students": students, "at": at, "spread": spread}


def version(strategies, bank=BANK):
    tracker = FittedGDM(bank)
    return ModelVersion(tuple(prepare_release(tracker, strategy) for strategy in strategies), None)


def simulate(
    arrivals, strategy=HYBRID, think=10, seed=1, until=None, block=2048, retrain=None, **platform
):
    """By default there is one worker, and every request takes a second."""
    if "pools" not in platform:
        platform = {"workers": 1, "service": dict.fromkeys(KINDS, 1), **platform}
    options, load, draws = Platform.model_validate(platform), _load(arrivals), Draws(seed)
    times = arrival_times(load, draws)
    numbers = np.arange(len(times))
    students = ArrivingStudents(numbers, numbers >= 0, SyntheticStudents(BANK, len(times), draws))
    strategies = [Strategy.model_validate(strategy)]
    strategies += [options.fallback.strategy] if options.fallback else []
    thinking = ThinkTimeModel.of(_think(think), len(BANK), None, draws)
    retrain = retrain or (lambda in_force, arrivals, answers: in_force)
    simulation = Simulation(
        options, times, students, thinking, version(strategies), retrain, draws, block
    )
    return simulation.run(end_of_arrivals(load), until)


def plain_queue(arrivals, service, **platform):
    """One request a student reaches the main pool: their history, and those requests."""
    history = simulate(
        arrivals,
        ONE_ITEM,
        service={"first_stage": service, "diagnosis": 0},
        diagnosis_pool={"workers": 1},
        **platform,
    )
    return history, history.requests[history.requests["kind"] == 0]


def outcomes(history):
    return [OUTCOMES[outcome] for outcome in history.visits["outcome"]]


def total(history, name, pool=0):
    """A pool's running total at the end of the run."""
    return history.readings["pools"][name][-1, pool]


def step(pool, service, *calls):
    return {"pool": pool, "service": service, "calls": list(calls)}


def network(arrivals, pools, first_stage, **platform):
    """One request a student takes a route through the pools: their history, and those requests."""
    routes = {"first_stage": first_stage, "diagnosis": step("desk", 0)}
    history = simulate(
        arrivals, ONE_ITEM, pools={**pools, "desk": {"workers": 1}}, routes=routes, **platform
    )
    return history, history.requests[history.requests["kind"] == 0]
