"""A check that a component of your own keeps the promises that the engine relies on."""

from collections.abc import Callable
from typing import Any

from cat_sim.api.conformance.behaviors import behavior_fault
from cat_sim.api.conformance.metrics import metric_fault
from cat_sim.api.conformance.populations import population_fault
from cat_sim.api.conformance.strategies import strategy_fault
from cat_sim.api.conformance.trackers import tracker_fault
from cat_sim.data.bank import Bank
from cat_sim.data.synthetic import synthetic_bank
from cat_sim.draws import Draws
from cat_sim.errors import InputError, note
from cat_sim.protocols import traits

_Check = Callable[[Any, Bank], str | None]

# A method that marks a kind of component -> its check, which gives the first broken promise.
_CHECKS: dict[str, _Check] = {
    **dict.fromkeys(("choose", "scores", "done"), strategy_fault),
    **dict.fromkeys(("fit", "prior"), tracker_fault),
    "measure": metric_fault,
    **dict.fromkeys(("draw", "cohort"), population_fault),
    "respond": behavior_fault,
}


class ConformanceError(AssertionError):
    """A component broke a promise. The message says which, and in what situation."""


def check_component(component: object, bank: Bank | None = None) -> None:
    """Raise `ConformanceError` unless a component of your own is safe to run.

    It is tried on made-up banks, or on `bank` if it needs your own items. One that works with one
    concept, and raises an error with several, passes with a note.
    """
    name = type(component).__name__
    checks = {one: None for key, one in _CHECKS.items() if callable(getattr(component, key, None))}
    if population_fault in checks:  # It may be its own cohort, whose `respond` is another.
        checks.pop(behavior_fault, None)
    if isinstance(component, type) or not checks:
        raise ConformanceError(
            f"{component!r} is no first stage, item rule or stop rule, nor a tracker, a metric, a "
            "population or a behaviour. Pass an instance with one of the methods "
            f"{', '.join(_CHECKS)}."
        )
    banks = _accepted(component, bank)
    for one in banks:
        for check in checks:
            try:
                problem = check(component, one)
            except Exception as error:
                problem = f"failed: {error if isinstance(error, InputError) else repr(error)}"
                if one is not banks[0] and banks[0].dimensions == 1:
                    note(f"{name} works with one concept only. With {one.dimensions} it {problem}")
                    return
                cure = " If it is made for your own items, pass their `bank`." * (bank is None)
                raise ConformanceError(f"{_on(one)}: {name} {problem}{cure}") from error
            if problem:
                raise ConformanceError(f"{_on(one)}: {name} {problem}")


def _accepted(component: object, bank: Bank | None) -> list[Bank]:
    """Of the banks that the component's own `check` lets through, the narrowest and the widest."""
    made_up = (synthetic_bank(30, concepts, Draws(), 0.3) for concepts in (1, 2, 3, 4))
    accepted, check, refusal = [], traits(component).check, None
    for one in made_up if bank is None else [bank]:
        try:
            if callable(check):
                check(one)
            accepted.append(one)
        except ValueError as error:
            refusal = error
    if not accepted:
        raise ConformanceError(
            f"{type(component).__name__} refuses every bank that was tried ({refusal}). "
            "Pass one that it is made for as `bank`."
        )
    return accepted[:1] + accepted[1:][-1:]


def _on(bank: Bank) -> str:
    return f"On {bank.dimensions} concept{'s' * (bank.dimensions > 1)}"
