"""What a scenario states, recomputed from its run's logs with none of the package's code."""

import re
from collections import Counter, defaultdict
from functools import cache
from itertools import groupby

import numpy as np
from scipy.stats import binom

import cat_sim
from cat_sim.errors import InputError
from tests.crossing.scenarios import AREAS, drawn

_FALSE_ALARM = 1e-6


def outcome_of(seed, folder):
    """`refused` or `kept`. Anything else raises."""
    case = drawn(seed, folder)
    try:
        result = cat_sim.run(case.scenario)
    except InputError as refusal:
        assert refusal.key or str(folder) in str(refusal), f"No place is named: {refusal}"
        return "refused"
    table = cache(result.table)

    def rows_of(name):
        return cache(lambda kind: table(kind)[table(kind)["name"] == name])

    for name, strategy in case.scenario["strategies"].items():
        _check(case, strategy, rows_of(name))
    _check_slots_change_nothing(case, rows_of)
    return "kept"


def _check(case, strategy, rows):
    if case.scenario["study"] == "new_items":
        tests = list(_pretests(case, strategy, rows("answers")))
    else:
        tests = list(_tests(case, rows("sessions"), rows("answers")))
        _check_slots_cost_steps(strategy, tests, rows)
    for session, asked in tests:
        _check_answers(case, session, asked)
        _check_behaviors(case, strategy, session, asked)
    _check_time(case, rows)
    _check_target(case, rows)
    if "visit" in case.scenario.get("platform", {}) and "pretest" not in strategy:
        _check_visits(case.scenario["platform"], rows)
    whole = [(session, asked) for session, asked in tests if _ended_as_designed(session)]
    kept = []
    for session, asked in whole:
        items = {item: case.items[item] for item in asked}
        _check_length(case, strategy, session, items)
        _check_form(case, strategy, session, asked)
        _check_stop(strategy, session)
        _check_passages(strategy, items)
        broken = list(_broken(strategy, items))
        kept.append(not broken)
        # A minimum may be out of reach for a student who cannot be asked every item.
        excused = _is_limited(case, session) and all(one.startswith("too few") for one in broken)
        assert not broken or excused, (broken, list(asked))
    summary = rows("summary")
    if not all(kept) and "k" not in case.scenario:
        (met,) = summary.loc[summary["metric"] == "constraints_met", "mean"]
        assert met < 1, "Tests that broke a constraint are reported as keeping it."
    _check_cap(strategy, tests, rows)


def _check_target(case, rows):
    if "targets" not in case.scenario:
        return
    limit, (target,) = case.scenario["targets"]["test_length"]["max"], rows("targets").itertuples()
    if case.scenario["study"] == "cold_start" and "k" not in case.scenario:
        longest, shortest = rows("sessions")["length"].agg(["max", "min"])
        assert shortest - 1e-9 <= target.mean <= longest + 1e-9
    assert target.verdict != ("missed" if target.mean <= limit else "met")


def _check_visits(platform, rows):
    """Each answer of a whole test is saved, and nobody answers after the close."""
    sessions, requests = rows("sessions").set_index("arrival"), rows("requests")
    saved = requests[requests["kind"] == "save"].groupby("arrival")["step"].nunique()
    whole = sessions[[_ended_as_designed(row) for row in sessions.to_dict("records")]]
    assert (saved.reindex(whole.index, fill_value=0) == whole["length"]).all()
    assert not (sessions["finished"] > platform.get("closes", np.inf) + 1e-9).any()


def _tests(case, sessions, answers):
    """Each test's row, and its item -> score in the order asked."""
    key = ["replication", "arrival"] if "arrival" in sessions else ["replication", "k", "student"]
    sessions, answers = (
        one.assign(k=one.get("k", 0)).fillna({"k": -1}) for one in (sessions, answers)
    )
    assert not sessions.duplicated(key).any(), "Two tests share a key."
    by_test = defaultdict(list)
    for *test, step, item, score in answers[[*key, "step", "item", "score"]].to_numpy(object):
        by_test[tuple(test)].append((step, item, score))
    for session in sessions.to_dict("records"):
        own = sorted(by_test.pop(tuple(session[name] for name in key), []))
        asked = {item: score for _, item, score in own}
        assert len(asked) == len(own), "An item was asked twice."
        assert [step for step, *_ in own] == [*range(1, session["length"] + 1)]
        yield session, asked
    assert not by_test, "Some answers belong to no test."


def _slots(strategy):
    return strategy.get("pretest", {}).get("slots", 0)


def _pretests(case, strategy, answers):
    """As `_tests`, from a log that has the new items too."""
    new = case.scenario["new_items"]
    assert (answers["new"] == answers["item"].isin(new)).all()
    assert answers.loc[answers["new"], "item"].value_counts()[new].min() >= max(case.scenario["k"])
    for student, own in answers.groupby("student"):
        had = sum(item in case.recorded.get(student, new) for item in new)
        assert own["item"].is_unique and own["new"].sum() <= min(_slots(strategy), had)
        session = {"student": student, "k": -1, "outcome": "completed", "stopped_by": "length"}
        yield session, dict(own.loc[~own["new"], ["item", "score"]].itertuples(index=False))


def _check_slots_cost_steps(strategy, tests, rows):
    """On a platform, the diagnosis comes after the scored items and the new ones."""
    for session, asked in tests:
        if "arrival" in session and _slots(strategy) and _ended_as_designed(session):
            last = rows("requests").query("kind == 'diagnosis'").groupby("arrival")["step"].max()
            assert last[session["arrival"]] == len(asked) + _slots(strategy) + 1
            break


def _check_slots_change_nothing(case, rows_of):
    """Unless they cost time, or tire the student."""
    scenario = case.scenario
    timed = "time_limit" in scenario or "behaviors" in scenario["population"]
    if "bare" in scenario["strategies"] and not timed:
        for table in ("answers", "sessions"):
            ours, bare = (rows_of(name)(table).drop(columns="name") for name in ("x", "bare"))
            assert ours.reset_index(drop=True).equals(bare.reset_index(drop=True)), table


def _check_answers(case, session, asked):
    assert asked.keys() <= case.items.keys(), "A new item was scored."
    assert session.get("right", sum(asked.values())) == sum(asked.values())
    assert all(0 <= score <= case.items[item]["top"] for item, score in asked.items())
    if session["student"] in case.recorded:
        assert asked.items() <= case.recorded[session["student"]].items(), "An answer was made up."


def _check_behaviors(case, strategy, session, asked):
    """Each score that a behaviour sets. A later behaviour overrules an earlier one."""
    due, seen = {}, Counter()
    for one in case.scenario["population"].get("behaviors", []):
        seen[use := one["use"]] += 1
        column = f"behavior.{use}" + "_2" * (seen[use] > 1)
        # A platform's log does not say who has one, nor when each item was answered.
        has = session.get(column, None if "share" in one else True)
        if has is None or (has and "sources" in one) or (has and "after" in one):
            due = {}
        elif has and use == "early_slips":
            # New items may have taken the first places, which the log does not show.
            due = {item: due[item] for item in list(asked)[one["items"] :] if item in due}
            due |= dict.fromkeys(list(asked)[: max(one["items"] - _slots(strategy), 0)], 0)
        elif has and use == "preknowledge":
            due |= {item: case.items[item]["top"] for item in one["items"] if item in asked}
    assert due.items() <= asked.items(), (due, asked)


def _check_time(case, rows):
    if "time_limit" not in case.scenario:
        return
    sessions, summary = rows("sessions"), rows("summary")
    late = sessions["stopped_by"] == "time_limit"
    assert (rows("answers")["elapsed"] <= 27).all() and (sessions["seconds"] < 27 + 1e-6).all()
    assert np.allclose(sessions.loc[late, "seconds"], 27)
    if "k" not in case.scenario:
        (reported,) = summary.loc[summary["metric"] == "out_of_time", "mean"]
        assert np.isclose(reported, late.mean()), "Tests ran out of time unreported."


def _ended_as_designed(session):
    served = session["outcome"] in ("completed", "bank_exhausted")
    return served and session["stopped_by"] not in ("time_limit", "interrupted")


def _is_limited(case, session):
    """Whether some items were out of this student's reach: never answered, or held out."""
    return session["student"] in case.recorded or bool(case.scenario.get("held_out"))


def _lacks(case, session, items):
    """Whether the data, or a returning student's past, may keep some of these from the student."""
    recorded = case.recorded.get(session["student"])
    returning = case.scenario["population"].get("returning")
    return recorded is not None and (returning or not set(items) <= recorded.keys())


def _check_length(case, strategy, session, items):
    stop = strategy.get("stop", {})
    longest = stop.get("length", stop.get("max_length", np.inf))
    assert len(items) <= longest
    if "panel" in strategy or "k" in case.scenario or _is_limited(case, session):
        return
    listed = len(strategy["first"].get("items", case.items)) if "then" not in strategy else np.inf
    assert len(items) >= min(stop.get("length", stop.get("min_length", 1)), listed), list(items)


def _check_form(case, strategy, session, asked):
    if "panel" in strategy:
        return _check_panel(case, strategy, session, asked)
    first = strategy.get("first", {})
    if first.get("use") != "fixed" or _lacks(case, session, first["items"]):
        return None
    start = list(asked)[: first.get("k")]
    assert set(start) <= set(first["items"]), (start, first)
    if first.get("order") == "listed":
        assert start == first["items"][: len(start)], (start, first)
    return None


def _check_panel(case, strategy, session, asked):
    start, easy, hard = (module["items"] for module in strategy["panel"]["modules"])
    assert any(set(asked) <= {*start, *module} for module in (easy, hard))
    if _lacks(case, session, start + easy + hard):
        return
    paths = [start + easy, start + hard]
    if strategy["panel"]["route"] == "score":
        paths = [paths[sum(asked.get(item, 0) for item in start) >= 2]]
    length = strategy.get("stop", {}).get("length", max(case.scenario.get("k", [6])))
    assert list(asked) in [path[:length] for path in paths] or list(asked) in paths, list(asked)


def _check_stop(strategy, session):
    if session["stopped_by"] == "standard_error":
        errors = [value for key, value in session.items() if key.startswith("standard_error.")]
        assert max(errors) <= strategy["stop"]["error"] + 1e-9


def _check_passages(strategy, items):
    listed = "panel" in strategy or strategy.get("first", {}).get("use") == "fixed"
    if not listed:
        passages = (item.get("passage") for item in items.values())
        visits = Counter(passage for passage, _ in groupby(passages) if passage)
        assert max(visits.values(), default=1) == 1, "A passage was left and taken up again."


def _broken(strategy, items):
    def outside(value, bounds, what):
        if value < bounds.get("min", -np.inf) - 1e-9:
            yield f"too few: {what}"
        if value > bounds.get("max", np.inf) + 1e-9:
            yield f"too many: {what}"

    for concept, bounds in strategy.get("content", {}).items():
        yield from outside(sum(item[concept] for item in items.values()), bounds, concept)
    for group in strategy.get("enemies", []):
        yield from outside(len(items.keys() & group), {"max": 1}, "enemies")
    for area, share in strategy.get("balance", {}).get("shares", {}).items():
        count, due = _count_in([area], items), share * len(items)
        if abs(count - due) > 1 or (count and not share):
            yield f"too {'few' if share else 'many'}: balance of {area}"
    for one in strategy.get("constraints", []):
        for value, bounds in _figures(one, items):
            yield from outside(value, bounds, one)


def _figures(constraint, items):
    kind = next(iter(constraint))
    named = re.findall(r'"(.*?)"', constraint[kind])
    if kind == "per":
        return [(_count_in([area], items), constraint) for area in AREAS]
    if kind == "where":
        return [(_count_in(named, items), constraint)]
    if kind in ("sum", "average"):
        words = [item["words"] for item in items.values()]
        return [(sum(words) if kind == "sum" else np.mean(words), constraint)]
    count = len(items.keys() & named)
    every = {"min": len(named)}
    bounds = {"include": every, "exclude": {"max": 0}, "enemies": {"max": 1}}
    return [(count, bounds.get(kind, every if count else {}))]


def _count_in(areas, items):
    return sum(item["area"] in areas for item in items.values())


def _check_cap(strategy, tests, rows):
    """It holds but for chance, or the run's own audit says that it did not."""
    if "exposure" not in strategy:
        return
    for _, same in groupby(sorted(tests, key=lambda test: test[0]["k"]), lambda test: test[0]["k"]):
        asked = [asked for _, asked in same]
        peak = max(Counter(item for test in asked for item in test).values())
        if binom.sf(peak - 1, len(asked), strategy["exposure"]["max"]) < _FALSE_ALARM:
            audit = rows("constraints")
            met = audit.loc[audit["constraint"] == "exposure", "met"].min()
            assert met < 1, f"{peak} of {len(asked)} met one item, and the cap counts as kept."
