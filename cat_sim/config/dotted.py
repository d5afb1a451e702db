"""Dotted keys, as `--set`, `sweep`, `plan` and `uncertain` write them."""

from collections.abc import Mapping
from typing import Any

from cat_sim.errors import InputError

EVERY_STRATEGY = "strategies.*."

# Keys of these blocks have dots of their own.
_FLAT_BLOCKS = ("sweep", "targets", "uncertain", "plan.choices")


def expand_key(tree: Any, dotted: str) -> list[str]:
    """List the keys that a key stands for: `strategies.*.KEY` is that key of every strategy."""
    strategies = tree.get("strategies") if dotted.startswith(EVERY_STRATEGY) else None
    if not (strategies and isinstance(strategies, Mapping)):
        return [dotted]
    return [f"strategies.{name}.{dotted.removeprefix(EVERY_STRATEGY)}" for name in strategies]


def overlap(one: str, other: str) -> bool:
    """Say whether two keys are the same, or one lies within the other."""
    pairs = zip(one.split("."), other.split("."), strict=False)
    return all(step == its or "*" in (step, its) for step, its in pairs)


def with_value(tree: Any, dotted: str, value: Any) -> Any:
    """Copy `tree` with one value changed. A component's `name` becomes `{use: name}` if need be."""
    for block in _FLAT_BLOCKS:
        if (rest := dotted.removeprefix(f"{block}.")) != dotted:
            metric, _, last = rest.rpartition(".")
            within = block == "targets" and last in ("min", "max", "risk")
            steps = [metric, last] if within else [rest]
            return _replace_at(tree, [*block.split("."), *steps], value, dotted)
    for key in expand_key(tree, dotted):
        tree = _replace_at(tree, key.split("."), value, key)
    return tree


def value_at(tree: Any, dotted: str) -> Any:
    """Return the value under a dotted key, or None. `strategies.*` reads the first strategy."""
    steps = expand_key(tree, dotted)[0].split(".")
    while steps and isinstance(tree, Mapping):
        key, steps = _next_key(tree, steps)
        tree = tree.get(key)
    return None if steps else tree


def _replace_at(tree: Any, steps: list[str], value: Any, dotted: str) -> Any:
    if not steps:
        return value
    # A run's scenario.yaml writes a single value as a list of one, and a list of arrivals as
    # `{of: [...]}`. The keys that the user wrote for the short forms must work on those too.
    if isinstance(tree, list) and len(tree) == 1 and not steps[0].isdigit():
        steps = ["0", *steps]
    elif isinstance(tree, Mapping) and isinstance(tree.get("of"), list) and steps[0].isdigit():
        steps = ["of", *steps]
    if isinstance(tree, list) and steps[0].isdigit() and int(steps[0]) < len(tree):
        at = int(steps[0])
        return [*tree[:at], _replace_at(tree[at], steps[1:], value, dotted), *tree[at + 1 :]]
    if tree is None or isinstance(tree, str):
        tree = {} if tree is None else {"use": tree}
    if not isinstance(tree, Mapping):
        problem = f"there is no '{steps[0]}' inside {tree!r}. Set the whole value."
        raise InputError(problem, key=dotted)
    key, rest = _next_key(tree, steps)
    return {**tree, key: _replace_at(tree.get(key), rest, value, dotted)}


def _next_key(tree: Mapping[Any, Any], steps: list[str]) -> tuple[Any, list[str]]:
    """Split off the longest key that exists, since a label may hold dots or be a number."""
    keys = {str(key): key for key in tree}
    for taken in range(len(steps), 0, -1):
        if (name := ".".join(steps[:taken])) in keys:
            return keys[name], steps[taken:]
    return steps[0], steps[1:]
