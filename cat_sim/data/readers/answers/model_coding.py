"""The coding that a model keeps: reading new answers by it, and cutting a bank at a pass mark."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from cat_sim.arrays import NO_ITEM
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.numerals import code_of
from cat_sim.data.pool import Coding, ItemPool
from cat_sim.data.read_options import DEFAULTS, ReadOptions
from cat_sim.data.readers.answers.attempts import Attempts
from cat_sim.data.readers.answers.keys import score_choice
from cat_sim.data.readers.answers.scoring import Scoring
from cat_sim.data.tables.ids import match_ids
from cat_sim.errors import InputError, listing, note

_CODE_LISTS = ("right", "wrong", "missing")


@contextmanager
def options_for_model(model: ItemPool | None, options: ReadOptions) -> Iterator[ReadOptions]:
    """Yield the options with a model's coding filled in, and tell the user what that added."""
    if model is not None and model.polytomous and options.pass_mark:
        raise InputError(
            "the model's items have more than two scores, so it needs them uncut. "
            "Remove `pass_mark`, or fit a model with it.",
            option="pass_mark",
        )
    if model is None or not (coding := model.coding):
        yield options
        return
    merged = _merge_coding(options, coding)
    added = [
        _setting(name, value)
        for name in vars(coding)
        if name not in options.model_fields_set
        and (value := coding.reverse if name == "reverse" else getattr(merged, name))
    ]
    remark = f"The answers are read as the model's were, with {listing(added)}."
    try:
        yield merged
    except InputError as error:
        if not added or error.option not in vars(coding):
            raise
        advice = f"{remark} If this file is coded otherwise, set those options."
        raise error.with_advice(advice) from None
    if added:
        note(remark)
    for name in ("lowest_score", "pass_mark", "right", "wrong", "scores"):
        saved, given = getattr(coding, name), getattr(options, name)
        if name in options.model_fields_set and saved and given != saved:
            _note_difference(name, given, saved)


def record_coding(
    attempts: Attempts, pool: ItemPool, model: ItemPool | None, options: ReadOptions
) -> tuple[ItemPool, tuple[str, ...]]:
    """Return the pool with the coding that its answers were read with, and the items to reverse."""
    reverse, absent, key = options.reverse, list[str](), attempts.key or {}
    if model is not None and model.polytomous and pool is not model:
        # A few answers may not reach an item's top score, from which a reversed item counts down.
        numbers = match_ids(pool.items, model.items)
        tops = np.where(numbers == NO_ITEM, pool.top_scores, model.top_scores[numbers])
        pool = pool.with_top_scores(tops)
    if model is not None and model.coding:
        reverse, absent = _reversed_items(attempts, model, model.coding, options)
        key = dict(model.coding.key) | key if key else {}
    coding = Coding(
        options.lowest_score if "lowest_score" in options.model_fields_set else None,
        (*_ids_in(pool, reverse), *absent),
        options.pass_mark,
        options.right,
        options.wrong,
        options.missing,
        options.scores,
        tuple(zip(_ids_in(pool, key), key.values(), strict=True)),
    )
    return replace(pool, coding=coding or None), reverse


def pass_mark_from_zero(options: ReadOptions, coding: Coding | None) -> float:
    """Return the user's `pass_mark` on a scale that starts at 0."""
    return (options.pass_mark or 0) - _merge_coding(options, coding).lowest_score


def score_of(pool: ItemPool, item: str, response: object) -> int:
    """Score one answer, which is written as in the files that the model was fitted to."""
    coding, text = pool.coding or Coding(), str(response)
    options, top = _merge_coding(DEFAULTS, coding), pool.top_scores[pool.numbers([item], "item")[0]]
    if right := dict(coding.key).get(item):
        score = score_choice(text, right, options)
    else:
        score = Scoring(options, pool.polytomous).score(text)
    if not 0 <= score <= top:
        lowest = options.lowest_score
        valid = coding.scores or (*coding.wrong, *coding.right) or range(lowest, lowest + top + 1)
        advice = "Give the option that was chosen" if right else f"Give one of {listing(valid)}"
        if coding.pass_mark and not coding.scores:
            advice = f"Give a number from {lowest} up"
        raise InputError(f"{text[:50]!r} is no answer to item {item}. {advice}.")
    return int(top - score if item in coding.reverse else score)


def _merge_coding(options: ReadOptions, coding: Coding | None) -> ReadOptions:
    """Fill in the options that the user left out from a model's coding. `missing` codes add up.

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


def _reversed_items(
    attempts: Attempts, model: ItemPool, coding: Coding, options: ReadOptions
) -> tuple[tuple[str, ...], list[str]]:
    """Return the items to reverse in this file, and the model's reversed items that it lacks."""
    pairs = zip(attempts.items, match_ids(attempts.items, model.items), strict=True)
    in_file = {model.items[number]: item for item, number in pairs if number != NO_ITEM}
    saved = [item for item in coding.reverse if item in in_file]
    absent = [item for item in coding.reverse if item not in in_file]
    named = [item for item in _ids_in(model, options.reverse) if item in model.position]
    # Beside anchors, a list of new items alone says nothing about the old ones.
    if "reverse" not in options.model_fields_set or (options.reverse and not named):
        return (*options.reverse, *(in_file[item] for item in saved)), absent
    if set(named) & set(in_file) != set(saved):
        _note_difference("reverse", options.reverse, coding.reverse)
    return options.reverse, absent


def _ids_in(pool: ItemPool, items: Iterable[str]) -> list[str]:
    """Spell the distinct `items` as the pool does, if it has them."""
    ids = np.array([*dict.fromkeys(items)], object)
    pairs = zip(ids, match_ids(ids, pool.items), strict=True)
    return [item if number == NO_ITEM else pool.items[number] for item, number in pairs]


def _note_difference(name: str, given: Any, saved: Any) -> None:
    note(
        f"The model's answers were read with {_setting(name, saved)}, but these are read with your "
        f"{_setting(name, given)}. Remove that, unless this file is coded differently."
    )


def _setting(name: str, value: Any) -> str:
    if isinstance(value, dict):
        return f"its `{name}`"
    if isinstance(value, tuple):
        return f"`{name}: [{listing(one or repr(one) for one in value)}]`"
    return f"`{name}: {'null' if value is None else format(value, 'g')}`"


def dichotomize(bank: Bank, dataset: Dataset | None, least: float) -> tuple[Bank, Dataset | None]:
    """Count a score of `least` or more as right, or an item's top score if that is lower.

    The probability of reaching a score of a graded item is logistic, so nothing is refitted.
    """
    if (partial := bank.item_models == "gpcm").any():
        raise InputError(
            f"the partial credit items {listing(bank.items[partial], 3)} follow no "
            "logistic model once they are cut in two. Remove `pass_mark`, use graded items, or "
            "give responses without a bank, to calibrate them after the cut.",
            key="data.pass_mark",
            option="pass_mark",
        )
    passing = np.minimum(max(math.ceil(least), 1), bank.pool.top_scores.astype(int))
    intercepts = bank.steps[np.arange(len(bank)), passing - 1]
    new = bank.new_items and replace(bank.new_items, categories=None)
    bank = replace(bank, intercepts=intercepts, models=None, step_offsets=None, new_items=new)
    if dataset is not None:
        answers = dataset.answers
        answers = replace(answers, correct=answers.correct >= passing[answers.item])
        dataset = replace(dataset, pool=bank.pool, answers=answers)
    return bank, dataset
