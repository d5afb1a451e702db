import numpy as np
from scipy import stats

from cat_sim.draws import Draws


def test_a_draw_depends_on_its_key_alone():
    together = Draws(3).of("answer", np.arange(50)).uniform(7)
    alone = Draws(3).of("answer", np.array([41, 2])).at(np.array([6, 0]))
    assert alone.tolist() == [together[41, 6], together[2, 0]]


def test_draws_are_uniform_and_unrelated_to_their_neighbours():
    table = Draws().of("answer", np.arange(1000)).uniform(200)
    assert stats.kstest(table.ravel(), "uniform").pvalue > 0.001
    for one, other in ((table[1:], table[:-1]), (table[:, 1:], table[:, :-1])):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.01


def test_no_two_keys_share_a_draw():
    tables = [
        Draws(seed, replication).of(purpose, np.arange(20)).fork(step).uniform(20)
        for seed in (0, 1, 11, -1, 2**70)
        for replication in (0, 1, 11)
        for purpose in ("answer", "think")
        for step in (0, 1)
    ]
    assert len(np.unique(tables)) == np.size(tables)
