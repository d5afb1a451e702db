"""Reading answers as those of a model were read, unless the user says that they differ."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from cat_sim.arrays import NO_ITEM
from cat_sim.data.numerals import code_of
from cat_sim.data.pool import Coding, ItemPool
from cat_sim.data.read_options import DEFAULTS, ReadOptions
from cat_sim.data.readers.answers.attempts import Attempts
from cat_sim.data.readers.answers.keys import mark
from cat_sim.data.readers.answers.scoring import Scoring
from cat_sim.data.tables.ids import positions
from cat_sim.errors import InputError, listing, note

_CODE_LISTS = ("right", "wrong", "missing")
# Where so many answers have the second score, a scale from 0 nearly always has some with the first.
_MANY_ONES = 10


def with_coding(options: ReadOptions, coding: Coding | None) -> ReadOptions:
    """The user's options, and the model's where they gave none. `missing` codes add up.

    `reverse` is left as it is, since it depends on the items in the file.
    """
    if not coding:
        return options
    given = options.model_fields_set
    taken = {code_of(code) for name in (*_CODE_LISTS, "scores") for code in getattr(options, name)}
    saved: dict[str, Any] = {
        name: tuple(code for code in getattr(coding, name) if code_of(code) not in taken)
        for name in _CODE_LISTS
    }
    saved["lowest_score"] = coding.lowest_score
    if coding.pass_mark:  # It is a code, so it moves with the scale.
        shift = options.lowest_score - (coding.lowest_score or 0) if "lowest_score" in given else 0
        saved["pass_mark"] = coding.pass_mark + shift
    renumbered = "lowest_score" in given and options.lowest_score != coding.lowest_score
    if not (options.scores or renumbered) and options.key is None:
        saved |= {"scores": coding.scores, "key": dict(coding.key)}
    update = {name: one for name, one in saved.items() if name not in given and (one or one == 0)}
    if options.missing:
        update["missing"] = options.missing + saved["missing"]
    # A mark of 1 or less is for answers that are already right or wrong, or is a share.
    if (least := saved.get("pass_mark")) and least != (options.pass_mark or 0) > 1:
        raise InputError(
            f"the model counts {least:g} or more as right, so its items do not describe a "
            f"`pass_mark` of {options.pass_mark:g}. Remove that, or fit a model with it.",
            option="pass_mark",
        )
    return options.model_copy(update=update)


def pass_mark_from_zero(options: ReadOptions, coding: Coding | None) -> float:
    """The user's `pass_mark`, on a scale from 0."""
    return (options.pass_mark or 0) - with_coding(options, coding).lowest_score


@contextmanager
def reading_for(model: ItemPool | None, options: ReadOptions) -> Iterator[ReadOptions]:
    """`with_coding`, for the answers that `model` is to score. The user is told what it adds."""
    if model is not None and model.polytomous and options.pass_mark:
        raise InputError(
            "the model's items have more than two scores, so it needs them uncut. "
            "Remove `pass_mark`, or fit a model with it.",
            option="pass_mark",
        )
    if model is None or not (coding := model.coding):
        yield options
        return
    merged = with_coding(options, coding)
    added = [
        _spelt(name, value)
        for name in vars(coding)
        if name not in options.model_fields_set
        and (value := coding.reverse if name == "reverse" else getattr(merged, name))
    ]
    told = f"The answers are read as the model's were, with {listing(added)}." if added else ""
    try:
        yield merged
    except InputError as error:
        if not told or error.option not in vars(coding):
            raise
        raise error.with_advice(
            f"{told} If this file is coded otherwise, set those options."
        ) from None
    if told:
        note(told)
    for name in ("lowest_score", "pass_mark", "right", "wrong", "scores"):
        saved, given = getattr(coding, name), getattr(options, name)
        if name in options.model_fields_set and saved and given != saved:
            _note_difference(name, given, saved)


def matched(
    log: Attempts, pool: ItemPool, model: ItemPool | None, options: ReadOptions
) -> tuple[ItemPool, tuple[str, ...]]:
    """The pool with its coding and the model's numbers of scores, and the items to reverse."""
    reverse, key = options.reverse, dict(log.key or {})
    absent: tuple[str, ...] = ()
    if model is not None:
        _check_lowest(log, model, options)
        pool = _with_scores_of(model, pool)
        if model.coding:
            reverse, absent = _reversed_items(log, model, model.coding, options)
            key = dict(model.coding.key) | key if key else {}
    coding = Coding(
        options.lowest_score if "lowest_score" in options.model_fields_set else None,
        (*_ids_in(pool, reverse), *absent),
        options.pass_mark,
        options.right,
        options.wrong,
        options.missing,
        options.scores,
        tuple(zip(_ids_in(pool, tuple(key)), key.values(), strict=True)),
    )
    return replace(pool, coding=coding or None), reverse


def score_of(pool: ItemPool, item: str, response: object) -> int:
    """The score of one answer, which is written as in the files that the model was fitted to."""
    coding, text = pool.coding or Coding(), str(response)
    options, top = with_coding(DEFAULTS, coding), pool.top_scores[pool.numbers([item], "item")[0]]
    if right := dict(coding.key).get(item):
        score = mark(text, right, options)
    else:
        score = Scoring(options, pool.polytomous).score(text)
    if not 0 <= score <= top:
        lowest = options.lowest_score
        valid = coding.scores or (*coding.wrong, *coding.right) or range(lowest, lowest + top + 1)
        cure = "Give the option that was chosen" if right else f"Give one of {listing(valid)}"
        if coding.pass_mark and not coding.scores:
            cure = f"Give a number from {lowest} up"
        raise InputError(f"{text[:50]!r} is no answer to item {item}. {cure}.")
    return int(top - score if item in coding.reverse else score)


def _ids_in(pool: ItemPool, items: tuple[str, ...]) -> list[str]:
    """As the pool spells them."""
    if not items:
        return []
    listed = np.array([*dict.fromkeys(items)], object)
    places = positions(listed, pool.items)
    return [
        one if at == NO_ITEM else pool.items[at] for one, at in zip(listed, places, strict=True)
    ]


def _reversed_items(
    log: Attempts, model: ItemPool, coding: Coding, options: ReadOptions
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those to reverse in this file, and those of the model's that it lacks."""
    places = positions(log.items, model.items)
    in_file = {model.items[at]: one for one, at in zip(log.items, places, strict=True) if at >= 0}
    saved = [item for item in coding.reverse if item in in_file]
    absent = tuple(item for item in coding.reverse if item not in in_file)
    named = [item for item in _ids_in(model, options.reverse) if item in model.position]
    # Beside anchors, a list of new items alone says nothing about the old ones.
    if "reverse" not in options.model_fields_set or (options.reverse and not named):
        return (*options.reverse, *(in_file[item] for item in saved)), absent
    if set(named) & set(in_file) != set(saved):
        _note_difference("reverse", options.reverse, coding.reverse)
    return options.reverse, absent


def _with_scores_of(model: ItemPool, pool: ItemPool) -> ItemPool:
    """A few answers may not reach an item's top score, from which a reversed item counts down."""
    if pool is model or not model.polytomous:
        return pool
    places = positions(pool.items, model.items)
    tops = np.where(places == NO_ITEM, pool.top_scores, model.top_scores[places])
    return replace(pool, categories=tops.astype(np.int64) + 1 if tops.max() > 1 else None)


def _check_lowest(log: Attempts, model: ItemPool, options: ReadOptions) -> None:
    """A scale from 1 passes for one from 0 as long as nobody chose its top."""
    told = "lowest_score" in options.model_fields_set or options.scores
    if told or not model.polytomous or not len(log.correct) or log.correct.min() == 0:
        return
    doubt = (
        f"{log.source}: no answer is a 0, which is the lowest score of the bank's items. If the "
        "scores are coded from 1, set `lowest_score: 1`. If not, set `lowest_score: 0`."
    )
    if np.count_nonzero(log.correct == 1) >= _MANY_ONES:
        raise InputError(doubt, option="lowest_score")
    note(doubt)


def _note_difference(name: str, given: Any, saved: Any) -> None:
    note(
        f"The model's answers were read with {_spelt(name, saved)}, but these are read with your "
        f"{_spelt(name, given)}. Remove that, unless this file is coded differently."
    )


def _spelt(name: str, value: Any) -> str:
    if isinstance(value, dict):
        return f"its `{name}`"
    if isinstance(value, tuple):
        return f"`{name}: [{listing(one or repr(one) for one in value)}]`"
    return f"`{name}: {'null' if value is None else format(value, 'g')}`"
