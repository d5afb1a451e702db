"""Training of the default ICDM, in episodes that make every old student a newcomer."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import logit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from cat_sim.arrays import Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws
from cat_sim.models.icdm.graph import Relation
from cat_sim.models.icdm.monotone import MonotoneICDM
from cat_sim.models.loop import Network, array, one_thread, train
from cat_sim.models.tables import item_means, outcomes, row_means
from cat_sim.models.training import Schedule, validation_students

_CHANNELS = 4
_LONGEST_SHORT_TEST = 20


class MonotoneNetwork(Network):
    def __init__(
        self,
        data: Dataset,
        aside: Mask,
        dimensions: int,
        depth: int,
        schedule: Schedule,
        draws: Draws,
    ) -> None:
        super().__init__(draws.generator("icdm"), schedule)
        self.answers, self.needs, self.aside, self.depth = (
            data.answers,
            data.qmatrix.needs,
            aside,
            depth,
        )
        items, concepts = self.needs.shape
        self.links = csr_array(self.needs)
        self.answered = Relation(outcomes(self.answers, items), self.device)
        self.related = Relation(row_means(self.needs), self.device)
        self.validation = self.answers.take(np.flatnonzero(aside))
        self.validation_shown = self._shown(self.validation)
        known = self.answers.take(np.flatnonzero(~aside))
        self.known_answers = max(1, len(known.item))

        log_odds = logit(item_means(known, items))
        self.centre = self.constant(log_odds.mean())
        self.easiness = torch.nn.Parameter(self.tensor(log_odds - log_odds.mean()))
        self.discrimination = self.constant(0, items)
        self.outcome_rows = self.normal(0.01, 2 * items, dimensions)
        self.concept_rows = self.normal(0.3, concepts, dimensions)
        self.head = self.normal(0.1, 2 * dimensions, _CHANNELS + 2)
        self.evidence_bias = self.constant(0.0, _CHANNELS + 1)
        self.loading_bias = self.constant(-np.log(_CHANNELS + 1), _CHANNELS + 1)
        self.spill = self.constant(-1.5)
        self.doubt = torch.nn.Parameter(self.tensor(np.log([0.5, 3.0])))

    def loss(self, students: Ints) -> Tensor:
        absent = self.aside.copy()
        absent[students] = True
        batch = self.answers.take(students)
        logits = self.logits(batch, self._shown(batch), absent)
        penalty = (
            (self.easiness / 1.0).square().sum()
            + (self.discrimination / 0.3).square().sum()
            + (self.outcome_rows / 0.3).square().sum()
            + (self.concept_rows / 1.0).square().sum()
            + (self.head / 0.3).square().sum()
        )
        fit = binary_cross_entropy_with_logits(logits, self.tensor(batch.correct))
        return fit + penalty / (2 * self.known_answers)

    def validation_loss(self) -> float | None:
        if not len(self.validation):
            return None
        logits = self.logits(self.validation, self.validation_shown, self.aside)
        return float(binary_cross_entropy_with_logits(logits, self.tensor(self.validation.correct)))

    def logits(self, batch: Answers, shown: Mask, absent: Mask) -> Tensor:
        """Each answer's logit, from the student's other `shown` answers."""
        student, item = self.index(batch.student), self.index(batch.item)
        intercepts, evidence, loadings = (
            table.index_select(0, item) for table in self._item_tables(absent)
        )
        chance, right = intercepts.sigmoid(), self.tensor(batch.correct)
        surprise = torch.stack([(1 - right) * chance, right * (1 - chance)]) * self.tensor(shown)
        channels = _sums_of_others(surprise[:, :, None] * evidence[:, :-1], student, len(batch))

        # A pair is an answer and one of its item's concepts.
        pairs = self.links[batch.item].tocoo()
        answer, concepts = self.index(pairs.row), self.needs.shape[1]
        cell = self.index(batch.student[pairs.row] * concepts + pairs.col)
        own = (surprise * evidence[:, -1]).index_select(1, answer)
        spilt = (channels[:, :, 0] * self.spill.exp()).index_select(1, answer)
        levels = _level(_sums_of_others(own, cell, len(batch) * concepts) + spilt)
        mean_level = torch.zeros_like(chance).index_add(0, answer, levels) / self.tensor(
            np.bincount(pairs.row, minlength=len(shown)).clip(1)
        )

        logits = intercepts + (loadings[:, :-1] * _level(channels)).sum(1)
        logits = logits + loadings[:, -1] * mean_level
        variance, halving = self.doubt.exp()
        seen = self.tensor(batch.sums(shown)[batch.student] - shown)
        return logits * (1 + variance / (1 + seen / halving)).rsqrt()

    def frozen(self) -> MonotoneICDM:
        with torch.no_grad():
            tables = map(array, self._item_tables(np.zeros_like(self.aside)))
        spill = np.full(self.needs.shape[1], array(self.spill.exp()))
        return MonotoneICDM(self.needs, *tables, spill, array(self.doubt.exp()))

    def _item_tables(self, absent: Mask) -> tuple[Tensor, Tensor, Tensor]:
        nodes = self.outcome_rows + self.related.to_left(self.concept_rows).repeat_interleave(2, 0)
        message = nodes
        present = self.tensor(~absent[:, None])
        for hop in range(2, self.depth + 1, 2):
            students = self.answered.to_left(message) * present
            students = students / self.tensor(self.answers.counts[:, None] + 3)
            sums = self.answered.to_right(torch.cat([students, present], 1))
            message = sums[:, :-1] / (sums[:, -1:].detach() + 3)
            nodes = nodes + message / (hop + 1)
        features = nodes.reshape(len(self.needs), -1) @ self.head
        affinity = features[:, 1:] + self.discrimination[:, None]
        return (
            self.centre + self.easiness + features[:, 0],
            softplus(affinity + self.evidence_bias),
            softplus(affinity + self.loading_bias),
        )

    def _shown(self, batch: Answers) -> Mask:
        """Half of the students show all their answers, and the others a short test."""
        short = self.generator.random(len(batch)) < 0.5
        lengths = self.generator.random(len(batch)) * np.minimum(batch.counts, _LONGEST_SHORT_TEST)
        shares = np.where(short, lengths / batch.counts.clip(1), 1)
        return self.generator.random(len(batch.item)) < shares[batch.student]


def fit_monotone(
    data: Dataset, dimensions: int, depth: int, validation: float, schedule: Schedule, draws: Draws
) -> MonotoneICDM:
    aside = validation_students(data.answers, validation, draws)
    with one_thread():
        network = MonotoneNetwork(data, aside, dimensions, depth, schedule, draws)
        train(network, np.flatnonzero(~aside & (data.answers.counts > 0)), "icdm")
        return network.frozen()


def _sums_of_others(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """Along the second axis: the sum over the rest of each entry's group."""
    sums = values.new_zeros(2, groups, *values.shape[2:]).index_add(1, group, values)
    return (sums.index_select(1, group) - values).clamp(min=0)


def _level(sums: Tensor) -> Tensor:
    against, in_favour = (1 + sums).log()
    return in_favour - against
