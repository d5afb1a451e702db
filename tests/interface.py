"""The public interface, as `stored/interface.txt` lists it."""

import inspect
import re
from functools import reduce
from pathlib import Path

import cat_sim

_TEXT = (Path(__file__).with_name("stored") / "interface.txt").read_text("utf-8")
LINES = [line for line in _TEXT.splitlines() if line and not line.startswith("#")]

PYTHON_NAMES = {
    found[1]: found[2] and found[2].strip("()").partition("*")
    for line in LINES
    if (found := re.fullmatch(r"(cat_sim\.[\w.]+)(\(.*\))?", line))
}
"""Dotted name -> its arguments before and after the `*`, or None if it is not called."""


def resolve(name):
    """Find what a dotted name stands for. An attribute that only instances have gives None."""
    *path, last = name.split(".")[1:]
    owner = reduce(getattr, path, cat_sim)
    if not hasattr(owner, last):
        annotated = {key for base in owner.__mro__ for key in inspect.get_annotations(base)}
        assert last in annotated or f"self.{last}" in inspect.getsource(owner.__init__), name
    return getattr(owner, last, None)


def parameters(function):
    return [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
