"""How the answers in a user's files become scores. It stays with the items, and so with a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Coding:
    """The reading options of the same names, as far as the user gave them."""

    lowest_score: int | None = None
    reverse: tuple[str, ...] = ()
    pass_mark: float | None = None
    right: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    scores: tuple[str, ...] = ()
    key: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each item's id, with its right options."""

    def __bool__(self) -> bool:
        return self != Coding()
