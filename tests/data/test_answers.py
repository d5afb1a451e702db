import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cat_sim import arrays
from cat_sim.data.answers import Answers, most_similar
from cat_sim.data.synthetic import synthetic_bank, synthetic_dataset
from cat_sim.draws import Draws

histories = st.lists(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 1))), min_size=1)


def stored(lists):
    flat = np.array([pair for pairs in lists for pair in pairs], int).reshape(-1, 2)
    return Answers.from_counts(np.array([len(pairs) for pairs in lists]), *flat.T)


def as_lists(answers):
    pairs = list(zip(answers.item.tolist(), answers.correct.tolist(), strict=True))
    return [pairs[answers.starts[row] : answers.starts[row + 1]] for row in range(len(answers))]


@given(histories)
def test_answers_behave_like_lists(lists):
    answers, rows = stored(lists), np.array([len(lists) - 1, 0, 0])
    assert as_lists(answers.take(rows)) == [lists[row] for row in rows]
    assert as_lists(Answers.stack([answers, answers])) == lists + lists
    assert as_lists(Answers.from_table(*answers.table())) == lists
    right = [[pair for pair in pairs if pair[1]] for pairs in lists]
    assert as_lists(answers.where(answers.correct == 1)) == right
    assert answers.sums(answers.correct).tolist() == [len(pairs) for pairs in right]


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
