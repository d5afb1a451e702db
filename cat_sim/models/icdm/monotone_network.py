"""Training of the default ICDM, in episodes that make every old student a newcomer."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from cat_sim.arrays import Floats, Ints, Mask, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws
from cat_sim.models.icdm.monotone import MonotoneICDM
from cat_sim.models.icdm.options import ICDM
from cat_sim.models.icdm.signed import SignedICDM
from cat_sim.models.icdm.signed_fit import with_signed_factors
from cat_sim.models.matrices import item_means, link_matrix, outcomes, row_means
from cat_sim.models.neural.graphs import Relation
from cat_sim.models.neural.options import Schedule, validation_students
from cat_sim.models.neural.training import Network, array, one_thread, train

_WIDTH = 8
_CHANNELS = 4
_LONGEST_SHORT_TEST = 20
_SHORT_SHARE = 0.4
_PHANTOM_NEIGHBOURS = 3
"""Added to a node's degree, so that a mean over few neighbours is shrunk towards 0."""
_PRIOR_DEVIATIONS = {
    "easiness": 1.0,
    "discrimination": 0.3,
    "own_affinity": 0.3,
    "log_links": 0.5,
    "outcome_rows": 0.2,
    "concept_rows": 1.0,
    "head": 0.3,
}


def fit_summed(data: Dataset, options: ICDM, draws: Draws) -> MonotoneICDM | SignedICDM:
    students = np.flatnonzero(data.answers.counts)
    schedule = options.schedule(_schedule(len(students)), len(data.answers.item))
    aside = validation_students(data.answers, options.validation, draws)
    with one_thread():
        network = MonotoneNetwork(data, aside, options, draws)
        train(network, students[~aside[students]], schedule, "icdm")
        if aside.any():
            # The students who chose the epoch still have something to teach about rare items.
            network.set_aside(np.zeros_like(aside))
            closing = replace(
                schedule,
                epochs=min(schedule.patience, schedule.epochs),
                learning_rate=schedule.learning_rate / 2,
            )
            train(network, students, closing, "icdm, all students")
        model = network.frozen()
        if options.variant == "monotone" or not len(students):
            return model
        logits = network.logits_from_others()
    return with_signed_factors(model, data.answers, logits, aside, draws.generator("factors"))


def _schedule(students: int) -> Schedule:
    """Every step crosses the whole graph, so an epoch has few. Small data needs more epochs."""
    steps = min(max(students // 64, 4), 32)
    patience = math.ceil(64 / steps)
    return Schedule(20 * patience, patience, learning_rate=0.03, steps=steps, averaged_steps=24)


class MonotoneNetwork(Network):
    """Makes the tables of a `MonotoneICDM` from the graph. Students have no parameters."""

    def __init__(self, data: Dataset, aside: Mask, options: ICDM, draws: Draws) -> None:
        super().__init__(draws.generator("icdm"), options.device)
        self.answers, self.needs, self.depth = data.answers, data.qmatrix.needs, options.depth
        items, concepts = self.needs.shape
        width = options.dimensions or _WIDTH
        self.link_numbers = link_matrix(self.needs, np.arange(self.needs.sum()))
        log_sizes = np.log(self.needs.sum(axis=1, keepdims=True).clip(1))
        self.log_sizes = self.tensor(log_sizes - log_sizes.mean())
        self.answered = Relation(outcomes(self.answers, items), self.device)
        self.related = Relation(row_means(self.needs), self.device)
        self.set_aside(aside)

        log_odds = logit(item_means(self.answers.take(np.flatnonzero(~aside)), items))
        self.deviations = dict(_PRIOR_DEVIATIONS)
        if options.variant == "default":
            # A tutor's log has items that nearly everyone gets right, beside ordinary ones.
            self.deviations["easiness"] = max(self.deviations["easiness"], log_odds.std())
        self.centre = self.constant(log_odds.mean())
        self.easiness = nn.Parameter(self.tensor(log_odds - log_odds.mean()))
        self.discrimination = self.constant(0, items)
        self.own_affinity = self.normal(0.05, items, _CHANNELS + 1)
        self.log_links = self.constant(0, self.link_numbers.nnz)
        self.outcome_rows = self.normal(0.01, 2 * items, width)
        self.concept_rows = self.normal(0.3, concepts, width)
        self.head = self.normal(0.1, 2 * width, _CHANNELS + 2)
        self.evidence_bias = self.constant(0, _CHANNELS + 1)
        self.loading_bias = self.constant(-math.log(_CHANNELS + 1), _CHANNELS + 1)
        # An item of many concepts says less about each, which a mean over them cannot tell.
        self.size_effects = self.constant(0, 2, _CHANNELS + 1)
        self.log_spill = self.constant(-1.5)
        self.log_doubt = nn.Parameter(self.tensor(np.log([[0.5, 0.5], [3.0, 3.0]])))

    def set_aside(self, aside: Mask) -> None:
        """Keep these students out of the graph. Each is validated on a short and a full test."""
        self.aside = aside
        self.training_answers = max(1, self.answers.counts[~aside].sum())
        self.validation = self.answers.take(np.tile(np.flatnonzero(aside), 2))
        short = np.arange(len(self.validation)) < aside.sum()
        self.validation_shown = self._shown(self.validation, short)

    def loss(self, batch: Ints) -> Tensor:
        absent = self.aside.copy()
        absent[batch] = True
        episode = self.answers.take(batch)
        shown = self._shown(episode, self.generator.random(len(batch)) < _SHORT_SHARE)
        penalty = sum(
            (self.get_parameter(name) / deviation).square().sum()
            for name, deviation in self.deviations.items()
        )
        return self._log_loss(episode, shown, absent) + penalty / (2 * self.training_answers)

    def validation_loss(self) -> float | None:
        if not len(self.validation):
            return None
        return float(self._log_loss(self.validation, self.validation_shown, self.aside))

    def logits(self, batch: Answers, shown: Mask, absent: Mask) -> Tensor:
        """Each answer's logit, from the same student's other `shown` answers.

        Evidence is a sum, so taking an answer's own part out of it makes every answer a target.
        """
        student, item = self.index(batch.student), self.index(batch.item)
        intercepts, evidence, loadings = (
            table.index_select(0, item) for table in self._item_tables(absent)
        )
        chance, right = intercepts.sigmoid(), self.tensor(batch.correct)
        surprise = torch.stack([(1 - right) * chance, right * (1 - chance)]) * self.tensor(shown)
        channels = _sums_of_others(surprise[:, :, None] * evidence[:, :-1], student, len(batch))
        spilt = channels[:, :, 0] * self.log_spill.exp()
        on_concepts = self._mean_concept_level(batch, surprise * evidence[:, -1], spilt)
        levels = torch.column_stack([_level(channels), on_concepts])
        variance, halving = self.log_doubt.exp()
        seen = self.tensor(batch.sums(shown)[batch.student] - shown)
        sharpness = (1 + variance / (1 + seen[:, None] / halving)).rsqrt()
        return sharpness[:, 0] * intercepts + sharpness[:, 1] * (loadings * levels).sum(1)

    @torch.no_grad()
    def logits_from_others(self) -> Floats:
        """For each training answer, its logit from all of the student's other answers."""
        width = 8 * (int(self.answers.counts.mean()) + 1) + self.needs.shape[1]
        batches = map(self.answers.take, blocks(len(self.answers), width))
        logits = [self.logits(own, np.ones(len(own.item), bool), self.aside) for own in batches]
        return array(torch.cat(logits)).astype(float)

    def frozen(self) -> MonotoneICDM:
        intercepts, evidence, loadings = map(array, self._item_tables(self.aside))
        links, doubt = array(self.log_links.exp()), array(self.log_doubt.exp())
        spill = self.log_spill.exp().item()
        return MonotoneICDM(self.needs, intercepts, evidence, loadings, links, spill, doubt)

    def _log_loss(self, batch: Answers, shown: Mask, absent: Mask) -> Tensor:
        logits = self.logits(batch, shown, absent)
        return binary_cross_entropy_with_logits(logits, self.tensor(batch.correct))

    def _item_tables(self, absent: Mask) -> tuple[Tensor, Tensor, Tensor]:
        """Intercepts, evidence and loadings, from the graph without the `absent` students."""
        nodes: Tensor = self.outcome_rows
        if self.depth:
            nodes = nodes + self.related.to_left(self.concept_rows).repeat_interleave(2, 0)
        message, present = nodes, self.tensor(~absent[:, None])
        degrees = self.tensor(self.answers.counts[:, None] + _PHANTOM_NEIGHBOURS)
        # Students start at 0, so an item hears from them on even hops only.
        for hop in range(2, self.depth + 1, 2):
            students = self.answered.to_left(message) * present / degrees
            sums = self.answered.to_right(torch.column_stack([students, present]))
            message = sums[:, :-1] / (sums[:, -1:] + _PHANTOM_NEIGHBOURS)
            nodes = nodes + message / (hop + 1)
        features = nodes.reshape(len(self.needs), -1) @ self.head
        affinity = features[:, 1:] + self.discrimination[:, None]
        scales = (self.own_affinity + self.log_sizes * self.size_effects[:, None]).exp()
        return (
            self.centre + self.easiness + features[:, 0],
            softplus(affinity + self.evidence_bias) * scales[0],
            softplus(affinity + self.loading_bias) * scales[1],
        )

    def _mean_concept_level(self, batch: Answers, own: Tensor, spilt: Tensor) -> Tensor:
        """For each answer, the weighted mean level on its item's concepts."""
        pairs, concepts = self.link_numbers[batch.item].tocoo(), self.needs.shape[1]
        answer = self.index(pairs.row)
        weights = self.log_links.exp().index_select(0, self.index(pairs.data))
        cell = self.index(batch.student[pairs.row] * np.int64(concepts) + pairs.col)
        sums = _sums_of_others(own.index_select(1, answer) * weights, cell, len(batch) * concepts)
        levels = _level(sums + spilt.index_select(1, answer)) * weights
        links = np.bincount(pairs.row, minlength=len(batch.item)).clip(1)
        return levels.new_zeros(len(links)).index_add(0, answer, levels) / self.tensor(links)

    def _shown(self, batch: Answers, short: Mask) -> Mask:
        """All of a student's answers, or for the `short` ones a random few, most often very few."""
        longest = np.minimum(batch.counts, _LONGEST_SHORT_TEST)
        lengths = longest * self.generator.random(len(batch)) ** 2
        shares = np.where(short, lengths / batch.counts.clip(1), 1)
        return self.generator.random(len(batch.item)) < shares[batch.student]


def _sums_of_others(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """Along the second axis: the sum over the rest of each entry's group."""
    sums = values.new_zeros(2, groups, *values.shape[2:]).index_add(1, group, values)
    return (sums.index_select(1, group) - values).clamp(min=0)


def _level(sums: Tensor) -> Tensor:
    against, in_favour = (1 + sums).log()
    return in_favour - against
