"""Profiles of mastery, and a posterior over them."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask, Rows

PROFILES = frozenset({"profiles"})
"""A tracker offers this if its posterior is a `ProfilePosterior`."""

_TIE = 1e-9
"""Profiles whose log posteriors are closer than this are tied."""


@cache
def all_profiles(concepts: int) -> Mask:
    """List every profile as a row, by the number mastered and then with earlier concepts first."""
    sets = (one for size in range(concepts + 1) for one in combinations(range(concepts), size))
    profiles = np.zeros((2**concepts, concepts), bool)
    for row, mastered in zip(profiles, sets, strict=True):
        row[list(mastered)] = True
    return profiles


def pattern_numbers(profiles: Mask) -> Ints:
    """Read each row as a binary number, so that equal rows get equal numbers."""
    return profiles @ (1 << np.arange(profiles.shape[1]))


@dataclass(frozen=True, eq=False)
class ProfilePosterior:
    """How probable each profile of mastery is, for each of B students.

    Attributes:
        log_weights: (B, profiles) log probabilities, shifted so that each row's greatest is 0.
    """

    log_weights: Floats

    @classmethod
    def of(cls, log_weights: Floats) -> "ProfilePosterior":
        return cls(log_weights - log_weights.max(axis=1, keepdims=True))

    @property
    def profiles(self) -> Mask:
        """(profiles, concepts) the concepts that each profile has mastered."""
        return all_profiles(self.log_weights.shape[1].bit_length() - 1)

    @cached_property
    def weights(self) -> Floats:
        """(B, profiles) probabilities."""
        weights = np.exp(self.log_weights)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    @property
    def mode(self) -> Ints:
        """(B,) each student's most probable profile. Of several, it is the first."""
        return (self.log_weights > -_TIE).argmax(axis=1)

    @cached_property
    def mean(self) -> Floats:
        """(B, concepts) probabilities of mastery."""
        return np.minimum(self.weights @ self.profiles, 1)

    @property
    def error(self) -> Floats:
        """(B, concepts) standard deviations of mastery."""
        return np.sqrt(self.mean * (1 - self.mean))

    def certainty(self, concepts: Mask) -> Floats:
        """Return the probability of each student's likeliest pattern on the marked concepts."""
        order = np.argsort(pattern_numbers(self.profiles[:, concepts]), kind="stable")
        shape = len(self.weights), 2 ** int(concepts.sum()), 2 ** int((~concepts).sum())
        return self.weights[:, order].reshape(shape).sum(axis=2).max(axis=1)

    def take(self, rows: Rows) -> "ProfilePosterior":
        return ProfilePosterior(self.log_weights[rows])
