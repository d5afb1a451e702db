"""The paper's ICDM, as it is served: a newcomer hears from the frozen graph and adds nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from cat_sim.arrays import Floats, Mask
from cat_sim.data.answers import Answers
from cat_sim.models.icdm.aggregators import Aggregator
from cat_sim.models.matrices import outcomes, product, row_means, touched


@dataclass(frozen=True, eq=False)
class GraphEncoder:
    """Every hop to a newcomer is over the same neighbours, so their means fold into tables."""

    needs: Mask
    right: Floats
    """(J, d) what an item sends, over all hops, to a student who got it right."""
    wrong: Floats
    concepts: Floats | None
    """(Z, d) what a concept sends, unless that relation is left out."""
    fusion: tuple[Floats, Floats, Floats]
    """The weights, bias and attention vector that weigh a student's views."""
    smoothing: Floats | None
    """(J, d) under GLIF: an item's vector over the root of its number of answers."""
    transformation: tuple[Floats, Floats] | None
    """The weights and bias that give a logit for each concept, unless d is Z already."""
    aggregator: Aggregator | None = None
    """Unless it is the mean. `right`, `wrong` and `concepts` then have a table for each hop."""

    def states(self, answers: Answers) -> Floats:
        given = outcomes(answers, len(self.needs))
        right, wrong = given[:, 1::2], given[:, ::2]
        views = [self._view(right, self.right), self._view(wrong, self.wrong)]
        if self.concepts is not None:
            views.append(self._view(touched(answers, self.needs), self.concepts))
        students = self._fuse(views)
        if self.smoothing is not None:
            roots = np.sqrt(answers.counts.clip(1))[:, None]
            students = (students + (right + wrong) @ self.smoothing / roots) / 2
        if self.transformation is None:
            return students
        weights, bias = self.transformation
        return product(students, weights) + bias

    def _view(self, linked: csr_array, sent: Floats) -> Floats:
        if self.aggregator is None:
            return row_means(linked) @ sent
        return self.aggregator.view(linked, sent)

    def _fuse(self, views: Sequence[Floats]) -> Floats:
        weights, bias, attention = self.fusion
        scores = [product(np.tanh(product(view, weights) + bias), attention) for view in views]
        return (softmax(scores, axis=0) * views).sum(axis=0)
