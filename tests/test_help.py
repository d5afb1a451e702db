"""`help()` is enough to use the package, and its examples run."""

import doctest
import importlib
import pydoc
from pathlib import Path

import numpy as np
import pytest

import cat_sim
from cat_sim.selection import InitialD

PACKAGE = Path(cat_sim.__file__).parent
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
