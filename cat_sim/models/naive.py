"""Two naive diagnosers, as floors that every model has to clear."""

from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.data.options import Options
from cat_sim.draws import SEED_ZERO, Draws, StudentDraws
from cat_sim.models.data_checks import require_right_or_wrong
from cat_sim.models.matrices import item_means
from cat_sim.plugins import register


@dataclass(frozen=True, eq=False)
class FittedItemMean:
    means: Floats
    concepts: int

    def mastery(self, answers: Answers) -> Floats:
        """Give every concept the student's share right, or without answers the items' mean."""
        share = np.full(len(answers), self.means.mean())
        answered = answers.counts > 0
        np.divide(answers.sums(answers.correct), answers.counts, out=share, where=answered)
        return np.repeat(share[:, None], self.concepts, axis=1)

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        return self.means[wanted.item]


@register("diagnoser", "item_mean")
class ItemMean(Options):
    """Predicts by each item's share of right answers; mastery is the student's own share right."""

    def fit(self, data: Dataset, draws: Draws = SEED_ZERO) -> FittedItemMean:
        """Count each item's right answers.

        Args:
            data: Right-or-wrong answers.
            draws: Not used.

        Returns:
            The fitted model, a `Diagnoser`.
        """
        require_right_or_wrong("item_mean", data.pool)
        items, concepts = data.pool.needs.shape
        return FittedItemMean(item_means(data.answers, items), concepts)


@dataclass(frozen=True, eq=False)
class FittedRandomGuess:
    seed: int
    concepts: int

    def mastery(self, answers: Answers) -> Floats:
        return self._draws(answers).fork(0).uniform(self.concepts)

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        return self._draws(answers).fork(1).take(wanted.student).at(wanted.item)

    def _draws(self, answers: Answers) -> StudentDraws:
        """Key the draws by each student's answers, since a diagnoser knows nothing else of them."""
        own = Draws(self.seed).of("guess", answers.item).fork(answers.correct).keys
        keys = np.full(len(answers), self.seed, np.uint64)
        np.add.at(keys, answers.student, own)
        return StudentDraws(keys)


@register("diagnoser", "random")
class RandomGuess(Options):
    """Every prediction and mastery is a uniform draw between 0 and 1."""

    def fit(self, data: Dataset, draws: Draws = SEED_ZERO) -> FittedRandomGuess:
        """Draw the seed of the guesses.

        Args:
            data: Right-or-wrong answers, of which only the number of concepts is used.
            draws: Where the seed comes from.

        Returns:
            The fitted model, a `Diagnoser`.
        """
        require_right_or_wrong("random", data.pool)
        seed = int(draws.generator("guess").integers(2**32))
        return FittedRandomGuess(seed, len(data.pool.concepts))
