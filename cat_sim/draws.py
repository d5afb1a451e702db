"""Keyed randomness: a draw is a hash of (seed, replication, purpose, student, index).

Nothing is consumed by drawing, so no result depends on batch size, order or worker count, and two
strategies meet the same random numbers.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from cat_sim.arrays import Floats, Ints, Keys, Rows
from cat_sim.jit import inlined, kernel


@inlined
def subkey(key: np.uint64, index: int) -> np.uint64:
    """Return output number `index` of the SplitMix64 generator seeded with `key`."""
    bits = np.uint64(key) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform_at(key: np.uint64, index: int) -> float:
    """Return a uniform number strictly between 0 and 1, for use inside a kernel."""
    return (float(np.int64(subkey(key, index) >> np.uint64(12))) + 0.5) * 2.0**-52


@dataclass(frozen=True, eq=False)
class StudentDraws:
    """The random numbers of a batch of students, with a row for each.

    Asking twice gives the same numbers. Use `fork` to get new ones.

    Attributes:
        keys: (students,) the hash that each student's numbers come from.
    """

    keys: Keys

    def uniform(self, count: int) -> Floats:
        """Draw uniform numbers between 0 and 1.

        Args:
            count: How many each student gets.

        Returns:
            A (students, count) array.
        """
        return self.at(np.arange(count)[None, :])

    def normal(self, count: int) -> Floats:
        """Draw standard normal numbers. They are the quantiles of what `uniform` gives.

        Args:
            count: How many each student gets.

        Returns:
            A (students, count) array.
        """
        return ndtri(self.uniform(count))

    def at(self, indices: Ints) -> Floats:
        """Draw the uniform numbers at given places in each student's stream.

        Args:
            indices: (students,) or (students, n) places, such as the numbers of items.

        Returns:
            An array of the same shape.
        """
        if indices.ndim == 1:
            return self.at(indices[:, None])[:, 0]
        return _uniforms(self.keys, _broadcast(indices, (len(self.keys), indices.shape[1])))

    def fork(self, index: Ints | int) -> "StudentDraws":
        """Start other streams for the same students.

        Args:
            index: The number of the stream: one for all, or (students,).

        Returns:
            Draws that are independent of these, and of those for any other index.
        """
        if isinstance(index, int):
            return StudentDraws(_same_subkeys(self.keys, index))
        return StudentDraws(_subkeys(self.keys, _broadcast(index, self.keys.shape)))

    def take(self, rows: Rows) -> "StudentDraws":
        """Keep some of the students.

        Args:
            rows: Their rows, as an array or a slice.

        Returns:
            Their draws, which are the same as here.
        """
        return StudentDraws(self.keys[rows])


@dataclass(frozen=True)
class Draws:
    """All the randomness of one replication.

    Attributes:
        seed: The scenario's seed.
        replication: The number of the replication, from 0.

    Example:
        A student's numbers do not depend on who else is in the batch.

        >>> draws = cat_sim.Draws(seed=1)
        >>> both = draws.of("guessing", np.array([3, 7])).uniform(2)
        >>> alone = draws.of("guessing", np.array([7])).uniform(2)
        >>> both[1].tolist() == alone[0].tolist()
        True
    """

    seed: int = 0
    replication: int = 0

    def of(self, purpose: str, students: Ints) -> StudentDraws:
        """Get the draws of some students for one purpose.

        Args:
            purpose: Any name. Draws for different purposes are independent.
            students: (students,) their numbers. Those of arrivals or items serve as well.

        Returns:
            A stream of random numbers for each student.
        """
        return StudentDraws(np.full(len(students), self._key(purpose), np.uint64)).fork(students)

    def generator(self, purpose: str) -> np.random.Generator:
        """Get random numbers for what belongs to no student, such as a model's starting weights.

        Args:
            purpose: Any name. Generators for different purposes are independent.

        Returns:
            A NumPy generator, at the start of its stream.
        """
        return np.random.Generator(np.random.Philox(self._key(purpose)))

    def aside(self, purpose: str) -> "Draws":
        """Get unrelated draws, as for a pilot whose students must not be the tested ones.

        Args:
            purpose: Any name.

        Returns:
            The same replication under a seed that is made from this one and the name.
        """
        return Draws(self._key(purpose), self.replication)

    def _key(self, purpose: str) -> int:
        name = f"{self.seed}/{self.replication}/{purpose}".encode()
        return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), "little")


SEED_ZERO = Draws()


@kernel
def _subkeys(keys: Keys, indices: Ints) -> Keys:
    out = np.empty(len(keys), np.uint64)
    for row in range(len(keys)):
        out[row] = subkey(keys[row], indices[row])
    return out


@kernel
def _same_subkeys(keys: Keys, index: int) -> Keys:
    out = np.empty(len(keys), np.uint64)
    for row in range(len(keys)):
        out[row] = subkey(keys[row], index)
    return out


@kernel
def _uniforms(keys: Keys, indices: Ints) -> Floats:
    out = np.empty(indices.shape)
    for row in range(len(keys)):
        for column in range(indices.shape[1]):
            out[row, column] = uniform_at(keys[row], indices[row, column])
    return out


def _broadcast(indices: Ints | int, shape: tuple[int, ...]) -> Ints:
    """Return indices as one type of array, so that each kernel is compiled only once."""
    return np.broadcast_to(np.asarray(indices, np.int64), shape)
