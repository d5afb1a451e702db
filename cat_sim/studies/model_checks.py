"""Refusing a model that cannot serve, before any time is spent on fitting it."""

import copy

from cat_sim.data.bank import Bank
from cat_sim.data.source import Inputs
from cat_sim.errors import InputError, collect_notes, listing
from cat_sim.models.data_checks import check_training_data
from cat_sim.plugins import built_ins
from cat_sim.protocols import Model


def outline(inputs: Inputs) -> Bank:
    """The items and concepts, for checks that must come before any fitting."""
    if inputs.bank is not None:
        return inputs.bank
    assert inputs.dataset is not None
    return Bank.from_pool(inputs.dataset.qmatrix)


def check_model(key: str, model: Model | None, inputs: Inputs, steers: bool = False) -> None:
    """A model may have `check(bank)`, and serves a known bank if it has `using` or is saved."""
    if model is None:
        return
    known = built_ins()
    trackers, diagnosers = (tuple(known[kind].values()) for kind in ("model", "diagnoser"))
    if steers and isinstance(model, diagnosers) and not isinstance(model, trackers):
        raise InputError(
            f"{type(model).__name__} cannot steer a test. Name it under `diagnoser`, and "
            f"steer by one of {listing(known['model'])}.",
            key=key,
        )
    if steers and hasattr(model, "check_steering"):
        model.check_steering(key)
    if inputs.bank is not None and not (hasattr(model, "using") or hasattr(model, "saved_bank")):
        raise InputError(
            "with `data.bank` nothing is fitted, so only `gdm` can serve, or a model of your own "
            "with a method `using(bank)`. Use one, or give responses in place of the bank.",
            key=key,
        )
    if hasattr(model, "check"):
        model.check(outline(inputs))
    if inputs.bank is not None and hasattr(model, "using"):
        # Nothing is fitted to a known bank, so whatever the model refuses can be found now.
        with collect_notes():
            copy.deepcopy(model).using(inputs.bank)
    if inputs.bank is None and inputs.dataset is not None and not hasattr(model, "saved_bank"):
        check_training_data(key, model, inputs.dataset, made_up=inputs.generating is not None)
