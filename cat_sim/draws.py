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
    """Output number `index` of the SplitMix64 generator seeded with `key`."""
    bits = np.uint64(key) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform_at(key: np.uint64, index: int) -> float:
    """A uniform strictly between 0 and 1, for use inside a kernel."""
    return (float(np.int64(subkey(key, index) >> np.uint64(12))) + 0.5) * 2.0**-52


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


def _spread(indices: Ints | int, shape: tuple[int, ...]) -> Ints:
    """Always int64, strided and read-only, so that each kernel is compiled once."""
    return np.broadcast_to(np.asarray(indices, np.int64), shape)


@dataclass(frozen=True, eq=False)
class StudentDraws:
    """The random numbers of a batch of students, a row each. Asking twice gives the same ones."""

    keys: Keys

    def uniform(self, count: int) -> Floats:
        """(students, count) uniforms between 0 and 1."""
        return self.at(np.arange(count)[None, :])

    def normal(self, count: int) -> Floats:
        """(students, count) standard normals."""
        return ndtri(self.uniform(count))

    def at(self, indices: Ints) -> Floats:
        """The uniforms numbered `indices`, which is (students,) or (students, n)."""
        if indices.ndim == 1:
            return self.at(indices[:, None])[:, 0]
        return _uniforms(self.keys, _spread(indices, (len(self.keys), indices.shape[1])))

    def fork(self, index: Ints | int) -> "StudentDraws":
        """Independent draws for the same students, one set for each `index`."""
        if isinstance(index, int):
            return StudentDraws(_same_subkeys(self.keys, index))
        return StudentDraws(_subkeys(self.keys, _spread(index, self.keys.shape)))

    def take(self, rows: Rows) -> "StudentDraws":
        return StudentDraws(self.keys[rows])


@dataclass(frozen=True)
class Draws:
    """All the randomness of one replication."""

    seed: int = 0
    replication: int = 0

    def of(self, purpose: str, students: Ints) -> StudentDraws:
        """The draws of the numbered students (or arrivals, or items) for one purpose."""
        return StudentDraws(np.full(len(students), self._key(purpose), np.uint64)).fork(students)

    def generator(self, purpose: str) -> np.random.Generator:
        """A stream for what belongs to no student, such as a model's starting weights."""
        return np.random.Generator(np.random.Philox(self._key(purpose)))

    def aside(self, purpose: str) -> "Draws":
        """An unrelated replication, for a pilot whose students must not be the real ones."""
        return Draws(self._key(purpose), self.replication)

    def _key(self, purpose: str) -> int:
        name = f"{self.seed}/{self.replication}/{purpose}".encode()
        return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), "little")


SEED_ZERO = Draws()
