"""Which kind of request each path of a log is, judged by its place in the students' visits."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cat_sim.live.logs.paths import (
    ITEM_NAME,
    LAST_NAME,
    LOGIN_NAME,
    PAGE_NAME,
    STATIC,
    TIMER_NAME,
    renamed,
    sampled,
)
from cat_sim.serving.records import KINDS, LOGIN

FIRST_STAGE, NEXT_ITEM, DIAGNOSIS = KINDS
ASKING = (FIRST_STAGE, NEXT_ITEM)
IGNORED, OTHER = "ignore", "other"
LONGEST_PAUSE = 3600.0

_OF_EVERY_TEST = (LOGIN, *KINDS)
_NEARLY_ALL = 0.8
_STEADY_SPREAD = 0.1
_MAX_STEPS, _MAX_BACKGROUND = 14, 12
_MAX_REPEATS = 10
_PREPARING = ("GET ", "OPTIONS ", "HEAD ")


@dataclass(frozen=True, eq=False)
class Shape:
    """What a visit is made of."""

    kinds: dict[str, str]
    """Path -> kind, the commonest path first."""
    steps: dict[str, list[str]]
    """`start`, `answer` and `end` -> the further kinds that students wait for there, in order."""

    @property
    def waited_for(self) -> list[str]:
        return [*_OF_EVERY_TEST, *(kind for kinds in self.steps.values() for kind in kinds)]


@dataclass(eq=False)
class _Places:
    """Paths, by where in a visit they come. One that comes several times is listed so."""

    item: str
    before: list[str]
    between: list[str]
    after: list[str]
    opens_test: bool = False
    """Whether the last of those before the item gives the first items."""


def shape_of(
    rows: pd.DataFrame, chosen: Mapping[str, str], known: Collection[str], resolution: float
) -> Shape:
    """From rows in the order of their students, with `path`, `sent`, `latency` and `failed`.

    What is `chosen` is not guessed. A path that has the name of a kind, or of a `known` one, is
    that kind. Without a request for items, every path is ignored.
    """
    paths = rows["path"].array
    ignored = {path: IGNORED for path in paths.categories if STATIC.search(path)}
    named = {path: path for path in paths.categories if path in (*_OF_EVERY_TEST, *known)}
    given = ignored | named | dict(chosen)
    rows = rows.assign(path=renamed(paths, (given.get(path, path) for path in paths.categories)))
    totals = rows.groupby("path", observed=True)["latency"].agg(["size", "sum"])
    totals = totals.drop(IGNORED, errors="ignore").sort_values("size", ascending=False)
    counts, kinds = totals["size"], {kind: kind for kind in given.values()}
    free = [path for path in counts.index if path not in kinds]

    own = rows[sampled(rows["student"].to_numpy()) & (rows["student"] >= 0) & ~rows["failed"]]
    own = own[own["path"] != IGNORED].astype({"path": object})
    items = [kind for kind in (NEXT_ITEM, FIRST_STAGE) if kind in counts.index][:1]
    if FIRST_STAGE in items and len(own):
        items = [path for path in free if _is_repeated(own, path)] or items
    if not (items := items or free):
        return Shape(dict.fromkeys(paths.categories, IGNORED), {})
    if own["path"].isin(items).any():
        places = _by_order(own, items, resolution)
    else:
        places = _by_number(counts, items)

    def settle(kind: str, candidates: Iterable[str]) -> None:
        if kind not in kinds.values():
            for path in [path for path in candidates if path not in kinds][:1]:
                kinds[path] = kind

    settle(NEXT_ITEM, [places.item])
    # Before the login, a log cannot know whose a request is.
    nameless = [path for path in free if path not in set(own["path"])] if len(own) else []
    settle(LOGIN, _called(LOGIN_NAME, [*places.before, *nameless[:_MAX_STEPS]]))
    settle(FIRST_STAGE, places.before[-1:] * places.opens_test)
    settle(LOGIN, places.before[:1])
    settle(DIAGNOSIS, [*_called(LAST_NAME, places.after), *places.after])
    steps = {"start": places.before, "answer": places.between, "end": places.after}
    for path in [*dict.fromkeys([*places.between, *places.before, *places.after])][:_MAX_STEPS]:
        kinds.setdefault(path, _name(path, kinds))
    steps = {
        place: [kinds[p] for p in listed if kinds.get(p, LOGIN) not in _OF_EVERY_TEST]
        for place, listed in steps.items()
    }
    # A rare request that is slow matters more than a common one that is quick.
    rest = totals.drop(list(kinds), errors="ignore").sort_values(["sum", "size"], ascending=False)
    for path in rest.index[:_MAX_BACKGROUND]:
        kinds[path] = _name(path, kinds)
    commonest = paths.value_counts().sort_values(ascending=False, kind="stable").index
    return Shape(
        {path: kinds.get(given.get(path, path), OTHER) for path in commonest},
        {place: listed for place, listed in steps.items() if listed},
    )


def _by_order(own: pd.DataFrame, items: list[str], resolution: float) -> _Places:
    """From the order of each student's requests. The item is one of `items`."""
    common = own["path"].value_counts().index[: _MAX_STEPS + _MAX_BACKGROUND + 20]
    own = own[own["path"].isin([*common, *items[:1]])]
    items = [path for path in items if path in set(own["path"])]
    unlike = {path: _unlike_items(own, path, resolution) for path in items}
    likely = [path for path in items if unlike[path] == min(unlike.values())]
    pauses = _pauses(own, likely).groupby(own["path"]).sum()
    item = max(_called(ITEM_NAME, likely) or likely, key=pauses.get)
    # Of the requests that go round with each item, the student thinks after the one that gives it.
    between = _between(own, item)
    single = [item, *(path for path in between if between.count(path) == 1 and path in items)]
    pauses = _pauses(own, single).groupby(own["path"]).median().fillna(0)
    if (longest := max(single, key=pauses.get)) != item:
        item, between = longest, _between(own, longest)

    asked = own["path"].isin([item, FIRST_STAGE]).groupby(own["student"])
    so_far, in_all = asked.cumsum(), asked.transform("sum")
    own = own.assign(before=so_far == 0, after=so_far == in_all)[in_all > 0]
    around = own[~own["path"].isin([item, FIRST_STAGE, *between])]
    outside = (around["before"] | around["after"]).groupby(around["path"]).mean()
    # Students may log in again in mid-test.
    seldom = around.groupby("path")["student"].agg(lambda own: own.value_counts().median()) <= 2
    logins = _called(LOGIN_NAME, seldom.index[seldom])
    around = around[around["path"].isin([*outside.index[outside > 0.9], *logins])]
    students = own["student"].nunique()
    # Most students of a short log may have logged in before it began.
    before = _usual(around[around["before"]], students / (10 if logins else 2))
    after = _usual(around[around["after"] & ~around["path"].isin(logins)], students / 10)

    opens_test = False
    if before and not (PAGE_NAME.search(before[-1]) or LOGIN_NAME.search(before[-1])):
        pauses = _pauses(own, [before[-1], item]).groupby(own["path"]).median()
        counts = own["path"].value_counts()
        answered_more = all(counts[path] >= counts[item] + students / 2 for path in between)
        opens_test = pauses[before[-1]] > max(pauses[item] / 2, resolution / 2) and answered_more
    return _Places(item, before, between, after, bool(opens_test))


def _by_number(counts: pd.Series, items: list[str]) -> _Places:
    """Without students, a step shows as a path that is as common as the one that it follows."""
    paths = [path for path in counts.index if not TIMER_NAME.search(path)]

    def as_common_as(path: str) -> list[str]:
        return [other for other in paths if abs(counts[other] / counts[path] - 1) < 0.15]

    likely = [path for path in items if path in paths and not LOGIN_NAME.search(path)] or items
    item = next(iter(_called(ITEM_NAME, likely) or likely))
    item = next((p for p in as_common_as(item) if p in items and "next" in p.lower()), item)
    between = [path for path in as_common_as(item) if path != item]
    between = [path for path in between if not (LOGIN_NAME.search(path) or path in KINDS)]
    paths = [path for path in paths if path not in (item, *between)]
    ends = [*_called(LOGIN_NAME, paths)[:1], *_called(LAST_NAME, paths)[:1]]
    once = [*dict.fromkeys([*ends, *(as_common_as(ends[0]) if ends else ())])]
    after = _called(LAST_NAME, once)
    return _Places(item, [path for path in once if path not in after], between, after)


def _is_repeated(own: pd.DataFrame, path: str) -> bool:
    return bool(own.loc[own["path"] == path, "student"].value_counts().median() >= 2)


def _unlike_items(own: pd.DataFrame, path: str, resolution: float) -> int:
    """0 for a path that most students ask for many times, after pauses of their own."""
    sent = own[own["path"] == path].groupby("student")["sent"]
    low, middle, high = sent.diff().quantile([0.25, 0.5, 0.75])
    is_steady = high - low < _STEADY_SPREAD * middle + 0.6 * resolution
    is_rare = sent.ngroups < own["student"].nunique() / 10 or not _is_repeated(own, path)
    is_named = TIMER_NAME.search(path) or LOGIN_NAME.search(path)
    return 4 * is_rare + 2 * bool(is_named) + int(is_steady and not ITEM_NAME.search(path))


def _pauses(own: pd.DataFrame, paths: list[str]) -> pd.Series:
    """From each reply to the student's next request, among those for these paths."""
    rows = own[own["path"].isin(paths)]
    pause = rows.groupby("student")["sent"].shift(-1) - rows["sent"] - rows["latency"]
    return pause.clip(0, LONGEST_PAUSE)


def _between(own: pd.DataFrame, item: str) -> list[str]:
    """The paths that nearly always come between one request for an item and the next."""
    asks = own["path"] == item
    asked = asks.groupby(own["student"])
    is_inside = (asked.cumsum() > 0) & (asked.cumsum() < asked.transform("sum"))
    rounds = int((asks & is_inside).sum())
    inside = own.assign(student=asks.cumsum())[is_inside & ~asks]
    times = inside.groupby(["path", "student"]).size()
    as_usual = times == times.groupby("path").transform("median").round()
    regular = as_usual.groupby("path").sum() >= 0.9 * rounds
    return _usual(inside[inside["path"].isin(regular.index[regular])], 1)


def _usual(rows: pd.DataFrame, least: float) -> list[str]:
    """The paths that nearly all of these students ask for, as often as they do, in their order."""
    rows = rows.assign(
        place=rows.groupby("student").cumcount(), time=rows.groupby(["student", "path"]).cumcount()
    )
    steps = rows[rows["time"] < _MAX_REPEATS].groupby(["path", "time"])["place"]
    students = steps.size()
    always = students >= max(least, _NEARLY_ALL * students.max() if len(rows) else 0)
    return [path for path, _ in steps.mean()[always].sort_values(kind="stable").index]


def _called(name: re.Pattern[str], paths: Iterable[str]) -> list[str]:
    """Those that do the work come before those that fetch a form for it."""
    return sorted(filter(name.search, paths), key=lambda path: path.startswith(_PREPARING))


def _name(path: str, taken: Mapping[str, str]) -> str:
    """A kind is named by the last word of its path, and by more words where that is taken."""
    words = [word[:20] for word in re.findall(r"[a-z][a-z0-9_]*", path.lower())] or ["root"]
    numbered = (f"{words[-1]}_{number}" for number in np.arange(2, len(taken) + 3))
    names = (words[-1], "_".join(words[-2:]), *numbered)
    reserved = {*_OF_EVERY_TEST, IGNORED, OTHER, *taken.values()}
    return next(name for name in names if name not in reserved)
