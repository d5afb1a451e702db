import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from cat_sim.models.icdm.monotone import mean_chances
from cat_sim.models.matrices import concept_means


def case():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(300, 6)) * np.geomspace(0.1, 30, 300)[:, None]
    slopes = rng.normal(size=(40, 6)) * (rng.random((40, 6)) < 0.5)
    shares = concept_means(rng.random((40, 4)) < 0.1).T.tocsr()
    return states, csr_array(slopes, dtype=np.float32), shares


def test_mean_chances_equal_plain_numpy():
    states, slopes, shares = case()
    plain = expit(states @ slopes.toarray().T) @ shares.toarray()
    np.testing.assert_allclose(mean_chances(states, slopes, shares), plain, atol=1e-6)


def test_a_student_gets_the_same_chances_alone_as_in_a_batch():
    states, slopes, shares = case()
    alone = [mean_chances(state[None], slopes, shares)[0] for state in states]
    np.testing.assert_array_equal(alone, mean_chances(states, slopes, shares))
