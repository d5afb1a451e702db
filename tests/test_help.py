"""`help()` is enough to use the package, and its examples run."""

import doctest
import importlib
import inspect
import pydoc
import re
import typing
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest

import cat_sim
from cat_sim.config.json_schema import scenario_schema
from cat_sim.selection import InitialD
from tests.interface import PYTHON_NAMES, parameters, resolve

PACKAGE = Path(cat_sim.__file__).parent
MODULES = ("cat_sim", "cat_sim.models", "cat_sim.selection")
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_run(module, tmp_path, monkeypatch):
    """An example sees `cat_sim` and `np`, and no name that is private to its module."""
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(
        importlib.import_module(module),
        globs={"cat_sim": cat_sim, "np": np, "__name__": "example"},
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE,
    )
    assert attempted and not failed


def test_help_shows_each_option_with_its_default_and_its_meaning():
    text = " ".join(pydoc.plaintext.document(cat_sim.ICDM).replace("|", " ").split())
    assert "depth (default 3): How many hops a message travels in the graph." in text
    assert "validation (default 0.1): " in text  # It is inherited.
    assert "best_of (default 1): " in InitialD.__doc__


def test_every_public_name_says_what_it_is():
    silent = []
    for name in PYTHON_NAMES:
        found, (owner, _, attribute) = resolve(name), name.rpartition(".")
        is_defined = isinstance(found, property | cached_property) or inspect.isroutine(found)
        if is_defined or owner in MODULES:
            told = inspect.getdoc(found) and not inspect.getdoc(found).startswith(f"{attribute}(")
        else:
            told = any(describes(base.__doc__, attribute) for base in resolve(owner).__mro__)
        silent += [name] * (not told)
    assert not silent


def test_every_public_function_describes_each_argument_and_its_result():
    missing = []
    for name, arguments in PYTHON_NAMES.items():
        if arguments is None:
            continue
        function = resolve(name)
        text = inspect.getdoc(function)
        if inspect.isclass(function):
            text += f"\n{function.__init__.__doc__}"
        elif inspect.signature(function).return_annotation is not None and "Returns:" not in text:
            missing.append(f"{name}: Returns")
        missing += [
            f"{name}: {one.name}" for one in parameters(function) if not describes(text, one.name)
        ]
    assert not missing


def test_every_type_that_a_public_function_takes_or_returns_is_exported():
    def classes(hint):
        if inspect.isclass(hint) and hint.__module__.startswith("cat_sim"):
            yield hint
        for inner in typing.get_args(hint):
            yield from classes(inner)

    exported = set(filter(inspect.isclass, map(resolve, PYTHON_NAMES)))
    for name, arguments in PYTHON_NAMES.items():
        if arguments is not None:
            for hint in typing.get_type_hints(resolve(name)).values():
                assert set(classes(hint)) <= exported, name


def test_every_option_has_a_meaning():
    blocks = scenario_schema()["$defs"].items()
    fields = [
        (name, *field) for name, block in blocks for field in block.get("properties", {}).items()
    ]
    assert not [f"{name}.{key}" for name, key, field in fields if "description" not in field]


def describes(docstring, name):
    """Whether an entry of a Google-style section is about `name`, alone or with others."""
    return re.search(rf"^ +(\w+, )*\**{name}(, \w+)*: \S", docstring or "", re.MULTILINE)
