"""Diverse bundles: InitialD at the start of a test, and its multistage sequel."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from cat_sim.arrays import NO_ITEM, Floats, Ints, cached_per_object
from cat_sim.data.bank import Bank
from cat_sim.data.options import Count, Options
from cat_sim.draws import StudentDraws
from cat_sim.plugins import register
from cat_sim.protocols import View
from cat_sim.selection.features import VolumeBundle
from cat_sim.selection.kdpp import KDPP
from cat_sim.selection.own_kdpp import Features, sample_each
from cat_sim.tracking import IRT

_FEW_FEATURES = 32
"""With more, it pays to work with a student's items in place of the features, if they are fewer."""


@register("first", "initiald")
class InitialD(VolumeBundle):
    """A diverse bundle: an exact k-DPP over the items' vectors."""

    best_of: Annotated[int, Field(ge=1, le=10_000)] = 1
    """Keep the set with the largest volume among this many draws."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        vectors = _over_whole_bank(self, view.bank)[0]
        if view.restricted and self.best_of == 1 and vectors.shape[1] <= _FEW_FEATURES:
            roots = np.tile(np.eye(vectors.shape[1]), (len(view), 1, 1))
            features, weights = Features.of(vectors), np.ones(view.available.shape)
            return sample_each(features, view.available, weights, roots, draws.keys, k, False)
        bundles = np.full((len(view), k), NO_ITEM, np.int32)
        for rows, items, dpp in self._processes(view):
            sets = self._best_sets(dpp, min(k, len(items)), draws.take(rows))
            bundles[rows, : sets.shape[1]] = items[sets]
        return bundles

    def _processes(self, view: View) -> Iterator[tuple[Ints, Ints, KDPP]]:
        """Students who can be asked the same items, those items, and the DPP over them."""
        vectors, whole = _over_whole_bank(self, view.bank)
        if not view.restricted:
            yield np.arange(len(view)), np.arange(len(vectors)), whole
            return
        groups: dict[bytes, list[int]] = {}
        for row, available in enumerate(np.packbits(view.available, axis=1)):
            groups.setdefault(available.tobytes(), []).append(row)
        for rows in groups.values():
            items = np.flatnonzero(view.available[rows[0]])
            if len(items):
                dpp = whole if len(items) == len(vectors) else KDPP(vectors[items])
                yield np.array(rows), items, dpp

    def _best_sets(self, dpp: KDPP, k: int, draws: StudentDraws) -> Ints:
        if self.best_of == 1:
            return dpp.sample(k, draws.keys)
        best, volume = np.empty((len(draws.keys), k), np.int32), np.full(len(draws.keys), -np.inf)
        for attempt in range(self.best_of):
            sets = dpp.sample(k, draws.fork(attempt).keys)
            volumes = dpp.log_volumes(sets)
            better = volumes > volume
            best[better], volume[better] = sets[better], volumes[better]
        return best


@lru_cache(maxsize=8)
def _over_whole_bank(stage: InitialD, bank: Bank) -> tuple[Floats, KDPP]:
    vectors = stage.vectors(bank)
    return vectors, KDPP(vectors)


@register("rule", "multistage")
class Multistage(Options):
    """Later bundles: DPP draws over what each item would still tell about this student."""

    needs: ClassVar[frozenset[str]] = IRT

    k: Count
    """The size of each bundle."""
    sharpness: Annotated[float, Field(ge=1, le=16)] = 1.0
    """The power of an item's gain in its weight: higher is more accurate, and exposes more."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        weights = view.information()
        if self.sharpness > 1:
            gains = weights * view.variance()
            gains /= gains.max(axis=1, keepdims=True, where=view.available, initial=1e-300)
            weights *= gains.clip(max=1) ** (self.sharpness - 1)
        # The posterior's covariance has already shrunk along the items that were asked.
        roots, slopes = np.linalg.cholesky(view.belief.covariance), _slopes(view.bank)
        return sample_each(slopes, view.available, weights, roots, draws.keys, k, True)


@cached_per_object
def _slopes(bank: Bank) -> Features:
    return Features.of(bank.slopes)
