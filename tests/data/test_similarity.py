import numpy as np

from cat_sim import arrays
from cat_sim.data.answers import most_similar
from cat_sim.data.synthetic import synthetic_bank, synthetic_dataset
from cat_sim.draws import Draws


def test_the_most_similar_student_has_the_highest_cosine(monkeypatch):
    monkeypatch.setattr(arrays, "_BLOCK_CELLS", 300)
    answers = synthetic_dataset(synthetic_bank(12, 2, Draws()), 40, 9, Draws()).answers
    answers = answers.where(Draws().generator("kept").random(len(answers.item)) < 0.8)
    signs = answers.matrix(2.0 * answers.correct - 1, 12).toarray()
    unit = signs / np.linalg.norm(signs, axis=1, keepdims=True)
    cosines = unit @ unit.T
    assert np.allclose(most_similar(answers, answers.take(slice(5)), 12)[1], cosines[:, :5].max(1))
    np.fill_diagonal(cosines, -2)
    closest, cosine = most_similar(answers, None, 12)
    assert np.allclose(cosine, cosines.max(axis=1))
    assert np.allclose(cosines[np.arange(40), closest], cosine)
