"""Training of the default ICDM, in episodes that make every old student a newcomer."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad, softplus

from cat_sim.arrays import Floats, Ints, Mask, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws
from cat_sim.models.icdm.monotone import MonotoneICDM
from cat_sim.models.icdm.options import ICDMOptions
from cat_sim.models.icdm.signed import SignedICDM, with_signed_factors
from cat_sim.models.matrices import item_means, outcome_matrix, row_means
from cat_sim.models.neural.graphs import Relation
from cat_sim.models.neural.options import Schedule, validation_students
from cat_sim.models.neural.training import TorchModel, one_thread, to_numpy, train

_WIDTH = 8
_CHANNELS = 4
"""The number of levels that are learned without the Q-matrix."""
_SHORT_SHARE, _LONGEST_SHORT_TEST = 0.4, 20
"""This share of a batch's students show only a few of their answers, and at most about so many."""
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


def fit_monotone(data: Dataset, options: ICDMOptions, draws: Draws) -> MonotoneICDM | SignedICDM:
    """Train the monotone model, and in the default variant add signed factors where they help."""
    students = np.flatnonzero(data.answers.counts)
    schedule = options.schedule(_default_schedule(len(students)), len(data.answers.item))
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
        model = network.freeze()
        if options.variant == "monotone" or not len(students):
            return model
        logits = network.logits_from_others()
    return with_signed_factors(model, data.answers, logits, aside, draws.generator("factors"))


def _default_schedule(students: int) -> Schedule:
    """Give an epoch few steps, as each crosses the whole graph, and small data more epochs."""
    steps = min(max(students // 64, 4), 32)
    patience = math.ceil(64 / steps)
    return Schedule(20 * patience, patience, learning_rate=0.03, steps=steps, averaged_steps=24)


class MonotoneNetwork(TorchModel):
    """Makes the tables of a `MonotoneICDM` from the graph. Students have no parameters.

    A *link* joins an item to a level: to each channel, and then to each of its own concepts. So a
    batch is a flat list of pairs of an answer and a link, on which torch's operations are quick.
    """

    def __init__(self, data: Dataset, aside: Mask, options: ICDMOptions, draws: Draws) -> None:
        super().__init__(draws.generator("icdm"), options.device)
        self.answers, self.needs, self.depth = data.answers, data.pool.needs, options.depth
        items, concepts = self.needs.shape
        width = options.dimensions or _WIDTH
        outcomes = outcome_matrix(self.answers, items)
        self.answered, self.by_node = Relation(outcomes, self.device), outcomes.T.tocsr()
        self.related = Relation(row_means(self.needs.repeat(2, axis=0)), self.device)
        self._number_links()
        self.set_aside(aside)

        log_odds = logit(item_means(self.answers.take(np.flatnonzero(~aside)), items))
        self.deviations = dict(_PRIOR_DEVIATIONS)
        if options.variant == "default":
            # A tutor's log has items that nearly everyone gets right, beside ordinary ones.
            self.deviations["easiness"] = max(self.deviations["easiness"], log_odds.std())
        self.centre = self.constant(log_odds.mean())
        self.easiness = nn.Parameter(self.tensor(log_odds - log_odds.mean()))
        self.discrimination = self.constant(0, items, 1)
        self.own_affinity = self.normal(0.05, items, _CHANNELS + 1)
        self.log_links = self.constant(0, self.needs.sum())
        self.outcome_rows = self.normal(0.01, 2 * items, width)
        self.concept_rows = self.normal(0.3, concepts, width)
        self.head = self.normal(0.1, 2 * width, _CHANNELS + 2)
        # The next two have a row for the evidence, and one for the loadings.
        biases = np.full((2, 1, _CHANNELS + 1), [[[0]], [[-math.log(_CHANNELS + 1)]]])
        self.biases = nn.Parameter(self.tensor(biases))
        # An item of many concepts says less about each, which a mean over them cannot tell.
        self.size_effects = self.constant(0, 2, 1, _CHANNELS + 1)
        log_sizes = np.log(self.needs.sum(axis=1, keepdims=True).clip(1))
        self.log_sizes = self.tensor(log_sizes - log_sizes.mean())
        self.log_spill = self.constant(-1.5)
        self.log_damping = nn.Parameter(self.tensor(np.log([[0.5, 0.5], [3.0, 3.0]])))

    def _number_links(self) -> None:
        """Number the links item by item, and note where each finds its parameters."""
        linked = np.hstack([np.ones((len(self.needs), _CHANNELS), bool), self.needs])
        item, self.link_level = np.nonzero(linked)
        self.link_counts = linked.sum(axis=1)
        self.link_starts = np.cumsum(self.link_counts) - self.link_counts
        to_concept = self.link_level >= _CHANNELS
        # A link's place in a flat (J, C + 1) table, and in `log_links` after a 0 for the channels.
        self.table_place = self.index(item * (_CHANNELS + 1) + self.link_level.clip(0, _CHANNELS))
        self.weight_place = self.index(np.where(to_concept, np.cumsum(to_concept), 0))
        self.first_link = self.index(self.link_starts[item])
        self.to_concept = self.tensor(to_concept)
        self.is_concept = self.tensor(np.arange(linked.shape[1]) >= _CHANNELS)
        # An item takes the mean of its concepts' levels, and the sum of the channels'.
        self.share = self.tensor(1 / np.where(to_concept, self.link_counts[item] - _CHANNELS, 1))

    def set_aside(self, aside: Mask) -> None:
        """Keep these students out of the graph. Each is validated on a short and a full test."""
        self.aside = aside
        self.training_answers = max(1, self.answers.counts[~aside].sum())
        self.validation = self.answers.take(np.tile(np.flatnonzero(aside), 2))
        short = np.arange(len(self.validation)) < aside.sum()
        self.validation_shown = self._draw_shown(self.validation, short)

    def loss(self, batch: Ints) -> Tensor:
        absent = self.aside.copy()
        absent[batch] = True
        episode = self.answers.take(batch)
        shown = self._draw_shown(episode, self.generator.random(len(batch)) < _SHORT_SHARE)
        return self._log_loss(episode, shown, absent)

    def weight_decay(self, parameter: str) -> float:
        """Spread each parameter's normal prior over the training answers."""
        return 1 / (self.deviations.get(parameter, math.inf) ** 2 * self.training_answers)

    def validation_loss(self) -> float | None:
        if not len(self.validation):
            return None
        return float(self._log_loss(self.validation, self.validation_shown, self.aside))

    def logits(self, batch: Answers, shown: Mask, absent: Mask) -> Tensor:
        """Predict each answer's logit from the same student's other `shown` answers."""
        intercepts, tables = self._item_tables(absent)
        intercepts = intercepts.index_select(0, self.index(batch.item))
        others_shown = batch.sums(shown)[batch.student] - shown
        signs, is_shown, seen = self.tensor(np.stack([2 * batch.correct - 1, shown, others_shown]))
        surprise = (-signs * intercepts).sigmoid() * is_shown
        from_levels = signs * self._sum_over_levels(batch, surprise, tables)
        variance, halving = self.log_damping.exp()[:, :, None]
        sharpness = (1 + variance * halving / (halving + seen)).rsqrt()
        return (sharpness * torch.stack([intercepts, from_levels])).sum(0)

    @torch.no_grad()
    def logits_from_others(self) -> Floats:
        """Predict each training answer's logit from all of the student's other answers."""
        width = 8 * (int(self.answers.counts.mean()) + 1) + self.needs.shape[1]
        batches = map(self.answers.take, blocks(len(self.answers), width))
        logits = [self.logits(own, np.ones(len(own.item), bool), self.aside) for own in batches]
        return to_numpy(torch.cat(logits)).astype(float)

    def freeze(self) -> MonotoneICDM:
        intercepts, (evidence, loadings) = map(to_numpy, self._item_tables(self.aside))
        links, damping = to_numpy(self.log_links.exp()), to_numpy(self.log_damping.exp())
        spill = self.log_spill.exp().item()
        return MonotoneICDM(self.needs, intercepts, evidence, loadings, links, spill, damping)

    def _log_loss(self, batch: Answers, shown: Mask, absent: Mask) -> Tensor:
        logits = self.logits(batch, shown, absent)
        return binary_cross_entropy_with_logits(logits, self.tensor(batch.correct))

    def _item_tables(self, absent: Mask) -> tuple[Tensor, Tensor]:
        """Compute the (J,) intercepts, and the evidence and the loadings as (2, J, C + 1).

        They come from the graph without the `absent` students, in which an item has a node for its
        wrong answers and one for its right ones.
        """
        nodes: Tensor = self.outcome_rows
        if self.depth:
            nodes = nodes + self.related.to_left(self.concept_rows)
        present = (~absent[:, None]).astype(np.float32)
        per_student = self.tensor(present / (self.answers.counts[:, None] + _PHANTOM_NEIGHBOURS))
        per_node = self.tensor(1 / (self.by_node @ present + _PHANTOM_NEIGHBOURS))
        message = nodes
        # Students start at 0, so an item hears from them on even hops only.
        for hop in range(2, self.depth + 1, 2):
            students = self.answered.to_left(message) * per_student
            message = self.answered.to_right(students) * per_node
            nodes = nodes.add(message, alpha=1 / (hop + 1))
        features = nodes.reshape(len(self.needs), -1) @ self.head
        shift, affinity = features.split([1, _CHANNELS + 1], dim=1)
        scales = self.own_affinity.addcmul(self.log_sizes, self.size_effects).exp()
        tables = softplus(affinity + self.discrimination + self.biases) * scales
        return self.centre + self.easiness + shift.flatten(), tables

    def _sum_over_levels(self, batch: Answers, surprise: Tensor, tables: Tensor) -> Tensor:
        """For each answer, sum its item's loadings times the levels that the other answers give.

        A level here is the log of the evidence on the answer's own side over that on the opposite
        side. Evidence is a sum, so taking an answer's own part out makes every answer a target.
        """
        weights = pad(self.log_links, (1, 0)).exp().index_select(0, self.weight_place)
        evidence, loadings = tables.flatten(1).index_select(1, self.table_place) * weights
        spill = self.log_spill.exp()
        with_spill = evidence + spill * self.to_concept * evidence.index_select(0, self.first_link)

        answer, link, own_side, other_side = map(self.index, self._pairs(batch))
        surprise = surprise.index_select(0, answer)
        sums = surprise.new_zeros(2 * len(batch) * len(self.is_concept))
        sums.index_add_(0, own_side, surprise * evidence.index_select(0, link))
        sums = sums.view(2 * len(batch), -1)
        sums = (1 + sums + sums[:, :1] * (spill * self.is_concept)).flatten()

        others = sums.index_select(0, own_side) - surprise * with_spill.index_select(0, link)
        levels = (others / sums.index_select(0, other_side)).log()
        terms = levels * (loadings * self.share).index_select(0, link)
        return terms.new_zeros(len(batch.item)).index_add_(0, answer, terms)

    def _pairs(self, batch: Answers) -> tuple[Ints, Ints, Ints, Ints]:
        """Pair each answer with each link of its item.

        Returns the answers, the links, and two places in a flat (students, 2, levels) table of
        evidence: the one that the answer adds to, and that of the opposite answer.
        """
        counts = self.link_counts[batch.item]
        answer = np.repeat(np.arange(len(counts)), counts)
        shifts = self.link_starts[batch.item] - (np.cumsum(counts) - counts)
        link = shifts[answer] + np.arange(len(answer))
        side = (2 * batch.student.astype(np.int64) + batch.correct)[answer]
        level, levels = self.link_level[link], len(self.is_concept)
        return answer, link, side * levels + level, (side ^ 1) * levels + level

    def _draw_shown(self, batch: Answers, short: Mask) -> Mask:
        """Show all of a student's answers, or of the `short` students a few, and often very few."""
        longest = np.minimum(batch.counts, _LONGEST_SHORT_TEST)
        lengths = longest * self.generator.random(len(batch)) ** 2
        shares = np.where(short, lengths / batch.counts.clip(1), 1)
        return self.generator.random(len(batch.item)) < shares[batch.student]
