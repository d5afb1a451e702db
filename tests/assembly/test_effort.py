"""No design makes the solver run without end."""

import os
import signal
import threading

import numpy as np
import pytest
from highspy import HighsModelStatus

from cat_sim.assembly import programme, solver
from cat_sim.assembly.blueprint import Blueprint
from cat_sim.assembly.constraints import Constraint
from cat_sim.assembly.panel import Module, Panel, Routes
from cat_sim.assembly.requirements import Variables
from cat_sim.assembly.shadow import ShadowTests
from cat_sim.draws import Draws
from cat_sim.errors import InputError, collect_notes
from tests.assembly.pools import pool

COLUMNS = dict(zip("ABCD", np.random.default_rng(0).integers(100, 9000, (4, 120)), strict=True))


def exact_totals(names):
    """Ten items whose totals are those of the first ten, so that there is such a test."""
    totals = [(name, int(COLUMNS[name][:10].sum())) for name in names]
    listed = [Constraint(min=10, max=10), Constraint(name="loose", sum="A", max=1e6)]
    listed += [Constraint(name=f"total {n}", sum=n, min=total, max=total) for n, total in totals]
    return Blueprint.of(Variables(pool(**COLUMNS)), dict(zip("123456", listed, strict=False)))


def test_a_blueprint_that_outlasts_the_search_is_refused_with_its_narrow_constraints(monkeypatch):
    monkeypatch.setitem(programme._OPTIONS, "mip_max_nodes", 20)
    with pytest.raises(
        InputError, match=r"Widen the narrow bounds of total A .*total D"
    ) as refusal:
        exact_totals("ABCD")
    assert "loose" not in str(refusal.value)


def test_a_search_that_runs_out_of_effort_still_keeps_the_blueprint(monkeypatch):
    tests = ShadowTests(exact_totals("A"))
    monkeypatch.setitem(programme._OPTIONS, "mip_max_nodes", 0)
    monkeypatch.setattr(solver, "_MAX_NODES", 2)
    rng, asked, shadow = np.random.default_rng(1), np.empty(0, int), None
    draws = Draws(0).of("test", np.arange(1))
    with collect_notes() as notes:
        for _ in range(10):
            scores = rng.random(120)
            shadow = tests.assemble(scores, asked, shadow, draws)
            asked = np.append(asked, tests.candidates(shadow, asked, scores)[0])
    assert len(set(asked)) == 10 and COLUMNS["A"][asked].sum() == COLUMNS["A"][:10].sum()
    assert "may not be the best" in notes[0] and "total A" in notes[0]


def test_ctrl_c_ends_a_search_before_its_effort_is_spent(monkeypatch):
    monkeypatch.setitem(programme._OPTIONS, "mip_max_nodes", 30_000)
    searches, search = [], programme._run_search

    def interrupted(highs):
        searches.append(highs)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        return search(highs)

    monkeypatch.setattr(programme, "_run_search", interrupted)
    with pytest.raises(KeyboardInterrupt):
        exact_totals("ABCD")
    assert searches[0].getModelStatus() == HighsModelStatus.kInterrupt


def test_a_panel_may_have_thousands_of_stages():
    modules = [Module(module=f"m{n}", stage=n + 1, items=[f"i{n}"]) for n in range(1200)]
    assert Routes.of(Panel(modules=modules), pool(A=range(1200))).longest == 1200
