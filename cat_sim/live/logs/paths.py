"""A log's paths as templates, without the ids and names that differ from request to request."""

import heapq
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from cat_sim.arrays import Ints, Mask

STATIC = re.compile(
    r"\.(m?js|css|map|png|jpe?g|gif|svg|webp|ico|woff2?|ttf)$|/(health|ready|live)z?$"
    r"|^/(metrics|robots\.txt)$",
    re.I,
)
LOGIN_NAME = re.compile(r"(log|sign).?[io]n|auth(?!or\b)|token", re.I)
ITEM_NAME = re.compile(r"next|item|question|problem|answer", re.I)
LAST_NAME = re.compile(r"submit|finish|result|diagnos|complete|hand.?in", re.I)
TIMER_NAME = re.compile(r"auto.?save|heartbeat|ping|poll|keep.?alive", re.I)
PAGE_NAME = re.compile(r"instruction|intro|rules|dashboard|home|welcome|consent|terms", re.I)

# A part of a path that is long and has a digit, or that ends in a number, but no API version.
_ID = re.compile(
    r"(?<=/)(?!(?:v\d|oauth2)(?:/|$))(?:(?=[^/]*\d)[^/.]{8,}|[A-Za-z_-]*\d+)(?=/|$)|(?<= )\d+$"
)
_KNOWN_NAME = re.compile(
    "|".join(f"({name.pattern})s?" for name in (LOGIN_NAME, LAST_NAME, TIMER_NAME, PAGE_NAME))
    + r"|next|answers?|start|save|log.?out",
    re.I,
)
_MIN_SLUGS, _MIN_FORM_ITEMS = 8, 3
_MAX_DEPTH = 8
_SAMPLED_ROWS = 200_000


def path_templates(
    paths: pd.Categorical, methods: pd.Categorical | None, student: Ints
) -> pd.Categorical:
    """Turn `/exam/4711/next` into `/exam/*/next`, and `/items/ratio` into `/items/*`.

    A path that is often used with several methods gets its method in front.
    """
    paths = rename_categories(paths, (_ID.sub("*", path) for path in paths.categories))
    some = sample_rows(student)
    paths = rename_categories(paths, _without_slugs(paths[some], student[some]))
    if methods is None or len(methods.categories) < 2:
        return paths
    which, pairs = pd.factorize(paths.codes * np.int64(len(methods.categories)) + methods.codes)
    path, method = np.divmod(pairs, len(methods.categories))
    counts = np.bincount(which)
    common = counts >= 0.05 * np.bincount(path, counts)[path]
    several = np.bincount(path, common)[path] > 1
    names = zip(methods.categories[method], paths.categories[path], several, strict=True)
    return pd.Categorical([f"{how} {what}" if split else what for how, what, split in names])[which]


def ids_in(paths: pd.Categorical) -> pd.Categorical:
    """Return the first id in each path, or ''."""
    return rename_categories(
        paths, (found[0] if (found := _ID.search(p)) else "" for p in paths.categories)
    )


def rename_categories(labels: pd.Categorical, names: Iterable[str]) -> pd.Categorical:
    """Give each category a new name. Several may get the same."""
    return pd.Categorical([*names])[labels.codes]


def sample_rows(student: Ints) -> Mask:
    """Select all the rows of enough students to show what a visit is like."""
    every = 1 + len(student) // _SAMPLED_ROWS
    if student.max() < 0:
        return np.arange(len(student)) % every == 0
    return (student >= 0) & ((student.max() - student) % every == 0)


def _without_slugs(paths: pd.Categorical, student: Ints) -> list[str]:
    """Return each distinct path with `*` for its slugs, which are names that serve as ids.

    Slugs show as a folder with many entries, each of which few students share.
    """
    parts = [[path] if STATIC.search(path) else path.split("/") for path in paths.categories]
    depths = range(1, min(max(map(len, parts)), _MAX_DEPTH))
    enough = len(np.unique(student)) if student.max() >= 0 else len(student) / 10
    for depth in depths:
        for folder, entries in _entries(parts, depth, paths.codes, student).groupby("folder"):
            rare = entries[entries["may_be_slug"] & (entries["share"] < 0.8)]
            least = max(enough, entries.loc[entries["may_be_slug"], "requests"].sum() / 2)
            if len(rare) >= _MIN_SLUGS and rare["requests"].sum() >= least:
                _replace_slugs(parts, depth, str(folder), entries)
    uses = pd.DataFrame(
        {"path": rename_categories(paths, map("/".join, parts)), "student": student}
    )
    counts = uses.groupby(["path", "student"], observed=True).size()
    repeated = counts.groupby("path", observed=True).median().loc[lambda times: times >= 2]
    if all(TIMER_NAME.search(path) or STATIC.search(path) for path in repeated.index):
        # In a fixed form, everyone asks for each item's own path once.
        found = (
            (int(entries["may_be_slug"].sum()), depth, str(folder), entries)
            for depth in depths
            for folder, entries in _entries(parts, depth, paths.codes, student).groupby("folder")
        )
        for count, depth, folder, entries in heapq.nlargest(1, found, key=lambda one: one[0]):
            if count >= (_MIN_FORM_ITEMS if folder else _MIN_SLUGS):
                _replace_slugs(parts, depth, folder, entries)
    return [*map("/".join, parts)]


def _entries(parts: list[list[str]], depth: int, which: Ints, student: Ints) -> pd.DataFrame:
    """Describe what the folders at one depth hold, with how often each entry is asked for."""
    nodes = pd.Categorical(["/".join(p[: depth + 1]) if len(p) > depth else None for p in parts])
    uses = pd.DataFrame({"node": nodes[which], "student": student})
    counts = uses.groupby(["node", "student"], observed=True).size().groupby("node", observed=True)
    entries = counts.agg(students="size", requests="sum", times="median")
    if student.max() < 0:
        entries = entries.assign(share=entries["requests"] / entries["requests"].max(), times=1)
    else:
        entries["share"] = entries["students"] / len(np.unique(student))
    entries["folder"] = [node.rpartition("/")[0] for node in entries.index]
    entries["name"] = [node.rpartition("/")[2] for node in entries.index]
    known = np.array([bool(_KNOWN_NAME.fullmatch(name)) for name in entries["name"]], bool)
    is_seldom = (entries["times"] < 2) | (entries["share"] < 0.2)
    return entries.assign(may_be_slug=~known & is_seldom)


def _replace_slugs(parts: list[list[str]], depth: int, folder: str, entries: pd.DataFrame) -> None:
    """Replace a folder's slugs by `*`, in the paths' `parts`."""
    kept, start = set(entries.loc[~entries["may_be_slug"], "name"]), folder.split("/")
    for one in parts:
        if one[:depth] == start and len(one) > depth and one[depth] not in kept:
            one[depth] = "*"
