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
    rename_categories,
    sample_rows,
)
from cat_sim.serving.records import BUILT_IN_KINDS, KINDS, LOGIN

FIRST_STAGE, NEXT_ITEM, DIAGNOSIS = KINDS
ITEM_KINDS = (FIRST_STAGE, NEXT_ITEM)
IGNORED, OTHER = "ignore", "other"
LONGEST_PAUSE = 3600.0

_NEARLY_ALL = 0.8
_STEADY_SPREAD = 0.1
_MAX_STEPS, _MAX_BACKGROUND = 14, 12
_MAX_REPEATS = 10
_READING_METHODS = ("GET ", "OPTIONS ", "HEAD ")


@dataclass(frozen=True, eq=False)
class VisitShape:
    """The kinds of request that a log's visits are made of."""

    kinds: dict[str, str]
    """Path -> kind, the commonest path first."""
    steps: dict[str, list[str]]
    """`start`, `answer` and `end` -> the further kinds that students wait for there, in order."""

    @property
    def waited_for(self) -> list[str]:
        return [*BUILT_IN_KINDS, *(kind for kinds in self.steps.values() for kind in kinds)]


@dataclass(eq=False)
class _Places:
    """Paths, by where in a visit they come. One that comes several times is listed that often."""

    item: str
    before: list[str]
    between: list[str]
    after: list[str]
    opens_test: bool = False
    """Whether the last of those before the item gives the first items."""


def infer_shape(
    rows: pd.DataFrame, chosen: Mapping[str, str], known: Collection[str], resolution: float
) -> VisitShape:
    """Infer the kinds from rows in students' order, with `path`, `sent`, `latency` and `failed`.

    What is `chosen` is not guessed. A path that has the name of a kind, or of a `known` one, is
    that kind. Without a request for items, every path is ignored.
    """
    paths = rows["path"].array
    ignored = {path: IGNORED for path in paths.categories if STATIC.search(path)}
    named = {path: path for path in paths.categories if path in (*BUILT_IN_KINDS, *known)}
    given = ignored | named | dict(chosen)
    rows = rows.assign(
        path=rename_categories(paths, (given.get(path, path) for path in paths.categories))
    )
    totals = rows.groupby("path", observed=True)["latency"].agg(["size", "sum"])
    totals = totals.drop(IGNORED, errors="ignore").sort_values("size", ascending=False)
    counts, kinds = totals["size"], {kind: kind for kind in given.values()}
    free = [path for path in counts.index if path not in kinds]

    is_sampled = sample_rows(rows["student"].to_numpy()) & (rows["student"] >= 0)
    served = rows[is_sampled & ~rows["failed"] & (rows["path"] != IGNORED)].astype({"path": object})
    items = [kind for kind in (NEXT_ITEM, FIRST_STAGE) if kind in counts.index][:1]
    if FIRST_STAGE in items and len(served):
        items = [path for path in free if _is_repeated(served, path)] or items
    if not (items := items or free):
        return VisitShape(dict.fromkeys(paths.categories, IGNORED), {})
    if served["path"].isin(items).any():
        places = _places_by_order(served, items, resolution)
    else:
        places = _places_by_counts(counts, items)
    # Before the login, a log cannot know whose a request is.
    anonymous = [path for path in free if path not in set(served["path"])] if len(served) else []
    _assign_built_in_kinds(kinds, places, anonymous[:_MAX_STEPS])
    steps = _assign_steps(kinds, places)
    # A rare request that is slow matters more than a common one that is quick.
    rest = totals.drop(list(kinds), errors="ignore").sort_values(["sum", "size"], ascending=False)
    for path in rest.index[:_MAX_BACKGROUND]:
        kinds[path] = _new_kind(path, kinds)
    commonest = paths.value_counts().sort_values(ascending=False, kind="stable").index
    return VisitShape({path: kinds.get(given.get(path, path), OTHER) for path in commonest}, steps)


def _assign_built_in_kinds(kinds: dict[str, str], places: _Places, anonymous: list[str]) -> None:
    """Give each built-in kind that has no path yet the first free one of its candidates."""
    for kind, candidates in (
        (NEXT_ITEM, [places.item]),
        (LOGIN, _matching(LOGIN_NAME, [*places.before, *anonymous])),
        (FIRST_STAGE, places.before[-1:] if places.opens_test else []),
        (LOGIN, places.before[:1]),
        (DIAGNOSIS, [*_matching(LAST_NAME, places.after), *places.after]),
    ):
        free = [path for path in candidates if path not in kinds]
        if free and kind not in kinds.values():
            kinds[free[0]] = kind


def _assign_steps(kinds: dict[str, str], places: _Places) -> dict[str, list[str]]:
    """Give a kind to each further path that students wait for, and return `VisitShape.steps`."""
    for path in [*dict.fromkeys([*places.between, *places.before, *places.after])][:_MAX_STEPS]:
        kinds.setdefault(path, _new_kind(path, kinds))
    further = {path: kind for path, kind in kinds.items() if kind not in BUILT_IN_KINDS}
    paths = {"start": places.before, "answer": places.between, "end": places.after}
    steps = {place: [further[p] for p in paths[place] if p in further] for place in paths}
    return {place: listed for place, listed in steps.items() if listed}


def _places_by_order(rows: pd.DataFrame, items: list[str], resolution: float) -> _Places:
    """Place the paths by the order of each student's requests. The item is one of `items`."""
    common = rows["path"].value_counts().index[: _MAX_STEPS + _MAX_BACKGROUND + 20]
    rows = rows[rows["path"].isin([*common, *items[:1]])]
    item = _item_path(rows, [path for path in items if path in set(rows["path"])], resolution)
    between = _paths_between(rows, item)
    asked = rows["path"].isin([item, FIRST_STAGE]).groupby(rows["student"])
    so_far, in_all = asked.cumsum(), asked.transform("sum")
    rows = rows.assign(before=so_far == 0, after=so_far == in_all)[in_all > 0]
    before, after = _paths_around(rows, [item, FIRST_STAGE, *between])
    opens_test = False
    if before and not (PAGE_NAME.search(before[-1]) or LOGIN_NAME.search(before[-1])):
        # It gives the first items if students think after it, and then save one more answer.
        pauses = _pauses(rows, [before[-1], item]).groupby(rows["path"]).median()
        counts, students = rows["path"].value_counts(), rows["student"].nunique()
        saves_more = all(counts[path] >= counts[item] + students / 2 for path in between)
        opens_test = pauses[before[-1]] > max(pauses[item] / 2, resolution / 2) and saves_more
    return _Places(item, before, between, after, bool(opens_test))


def _item_path(rows: pd.DataFrame, items: list[str], resolution: float) -> str:
    """Choose the path that gives an item."""
    penalties = {path: _item_penalty(rows, path, resolution) for path in items}
    likely = [path for path in items if penalties[path] == min(penalties.values())]
    pauses = _pauses(rows, likely).groupby(rows["path"]).sum()
    item: str = max(_matching(ITEM_NAME, likely) or likely, key=pauses.get)
    # Of the requests that go round with each item, the student thinks after the one that gives it.
    between = _paths_between(rows, item)
    single = [item, *(path for path in between if between.count(path) == 1 and path in items)]
    pauses = _pauses(rows, single).groupby(rows["path"]).median().fillna(0)
    return max(single, key=pauses.get)


def _paths_around(rows: pd.DataFrame, of_items: list[str]) -> tuple[list[str], list[str]]:
    """Return the paths that usually come before the first item, and those after the last."""
    students, around = rows["student"].nunique(), rows[~rows["path"].isin(of_items)]
    outside = (around["before"] | around["after"]).groupby(around["path"]).mean()
    # Students may log in again in mid-test.
    seldom = around.groupby("path")["student"].agg(lambda who: who.value_counts().median()) <= 2
    logins = _matching(LOGIN_NAME, seldom.index[seldom])
    around = around[around["path"].isin([*outside.index[outside > 0.9], *logins])]
    # Most students of a short log may have logged in before it began.
    before = _usual_paths(around[around["before"]], students / (10 if logins else 2))
    after = _usual_paths(around[around["after"] & ~around["path"].isin(logins)], students / 10)
    return before, after


def _places_by_counts(counts: pd.Series, items: list[str]) -> _Places:
    """Place the paths of a log without students. A step is as common as what it follows."""
    paths = [path for path in counts.index if not TIMER_NAME.search(path)]

    def as_common_as(path: str) -> list[str]:
        return [other for other in paths if abs(counts[other] / counts[path] - 1) < 0.15]

    likely = [path for path in items if path in paths and not LOGIN_NAME.search(path)] or items
    item = next(iter(_matching(ITEM_NAME, likely) or likely))
    item = next((p for p in as_common_as(item) if p in items and "next" in p.lower()), item)
    between = [path for path in as_common_as(item) if path != item]
    between = [path for path in between if not (LOGIN_NAME.search(path) or path in KINDS)]
    paths = [path for path in paths if path not in (item, *between)]
    ends = [*_matching(LOGIN_NAME, paths)[:1], *_matching(LAST_NAME, paths)[:1]]
    once = [*dict.fromkeys([*ends, *(as_common_as(ends[0]) if ends else ())])]
    after = _matching(LAST_NAME, once)
    return _Places(item, [path for path in once if path not in after], between, after)


def _is_repeated(rows: pd.DataFrame, path: str) -> bool:
    return bool(rows.loc[rows["path"] == path, "student"].value_counts().median() >= 2)


def _item_penalty(rows: pd.DataFrame, path: str, resolution: float) -> int:
    """Return 0 for a path that is like an item: students repeat it, at irregular intervals."""
    sent = rows[rows["path"] == path].groupby("student")["sent"]
    low, middle, high = sent.diff().quantile([0.25, 0.5, 0.75])
    is_steady = high - low < _STEADY_SPREAD * middle + 0.6 * resolution
    is_rare = sent.ngroups < rows["student"].nunique() / 10 or not _is_repeated(rows, path)
    is_named = TIMER_NAME.search(path) or LOGIN_NAME.search(path)
    return 4 * is_rare + 2 * bool(is_named) + int(is_steady and not ITEM_NAME.search(path))


def _pauses(rows: pd.DataFrame, paths: list[str]) -> pd.Series:
    """Return the time from each reply to the student's next request, among these paths."""
    rows = rows[rows["path"].isin(paths)]
    pause = rows.groupby("student")["sent"].shift(-1) - rows["sent"] - rows["latency"]
    return pause.clip(0, LONGEST_PAUSE)


def _paths_between(rows: pd.DataFrame, item: str) -> list[str]:
    """Return the paths that nearly always come between one request for an item and the next."""
    asks = rows["path"] == item
    asked = asks.groupby(rows["student"])
    is_inside = (asked.cumsum() > 0) & (asked.cumsum() < asked.transform("sum"))
    rounds = int((asks & is_inside).sum())
    inside = rows.assign(student=asks.cumsum())[is_inside & ~asks]
    times = inside.groupby(["path", "student"]).size()
    as_usual = times == times.groupby("path").transform("median").round()
    regular = as_usual.groupby("path").sum() >= 0.9 * rounds
    return _usual_paths(inside[inside["path"].isin(regular.index[regular])], 1)


def _usual_paths(rows: pd.DataFrame, least: float) -> list[str]:
    """Return the paths that nearly all these students ask for, in order and with any repeats."""
    rows = rows.assign(
        place=rows.groupby("student").cumcount(), time=rows.groupby(["student", "path"]).cumcount()
    )
    steps = rows[rows["time"] < _MAX_REPEATS].groupby(["path", "time"])["place"]
    students = steps.size()
    always = students >= max(least, _NEARLY_ALL * students.max() if len(rows) else 0)
    return [path for path, _ in steps.mean()[always].sort_values(kind="stable").index]


def _matching(name: re.Pattern[str], paths: Iterable[str]) -> list[str]:
    """Return the paths with a name. One that does the work goes before one that gets its form."""
    return sorted(filter(name.search, paths), key=lambda path: path.startswith(_READING_METHODS))


def _new_kind(path: str, taken: Mapping[str, str]) -> str:
    """Name a kind by the last word of its path, or by more where that is taken."""
    words = [word[:20] for word in re.findall(r"[a-z][a-z0-9_]*", path.lower())] or ["root"]
    numbered = (f"{words[-1]}_{number}" for number in np.arange(2, len(taken) + 3))
    names = (words[-1], "_".join(words[-2:]), *numbered)
    reserved = {*BUILT_IN_KINDS, IGNORED, OTHER, *taken.values()}
    return next(name for name in names if name not in reserved)
