"""Refusing a platform scenario that is too large or cannot work, before anything is fitted."""

import numpy as np

from cat_sim.config.platform import PlatformScenario
from cat_sim.draws import Draws
from cat_sim.errors import InputError, note
from cat_sim.serving.workload.arrivals import end_of_arrivals, expected_before, expected_total
from cat_sim.serving.workload.distributions import mean_time
from cat_sim.serving.workload.think_times import ThinkTimeModel
from cat_sim.studies.replication import Replication

MAX_RETRAININGS = 1000
MAX_ANSWERS = 400_000_000
MAX_OTHER_REQUESTS = 400_000_000


def check_answers(key: str, arrivals: float, length: int) -> None:
    if arrivals * length > MAX_ANSWERS:
        raise InputError(
            f"{arrivals:,.0f} tests of up to {length} items are above the limit "
            f"of {MAX_ANSWERS:,} answers in a run. Shorten the test, or the arrivals.",
            key=key,
        )


def count_other_requests(
    scenario: PlatformScenario, thinking: ThinkTimeModel, arrivals: float, length: int
) -> float:
    """Count a visit's requests that are not for items or a diagnosis, and refuse too many."""

    def check(count: float, key: str, advice: str) -> None:
        if (total := arrivals * count) > MAX_OTHER_REQUESTS:
            problem = f"about {total:,.0f} requests are above the limit of {MAX_OTHER_REQUESTS:,}"
            raise InputError(f"{problem} in a run. {advice}.", key=key)

    platform, pages = scenario.platform, scenario.platform.pages
    count: float = len(pages.start) + length * len(pages.answer) + len(pages.end)
    check(count, "platform.visit", "List fewer, or shorten the arrivals")
    count += platform.gives("login")
    limit = min(end or np.inf for end in (platform.time_limit, platform.closes, scenario.until))
    for kind, timer in platform.every.items():
        mean_factor = np.exp(thinking.item_effects + thinking.student_sigma**2 / 2).mean()
        seconds = min(length * mean_time(thinking.base) * mean_factor, limit)
        count += timer.share * seconds / timer.interval
        check(count, f"platform.every.{kind}", "Send them less often")
    return count


def check_returning(scenario: PlatformScenario, replications: list[Replication]) -> None:
    for replication in replications if scenario.students.returning else ():
        if not len(replication.returning_students().students):
            raise InputError("it leaves no known student a past. Raise it.", key="population.past")
        if scenario.p_n > 0 and not replication.size:
            raise InputError(f"{scenario.p_n:g} leaves no student new. Raise it.", key="p_n")


def check_retraining(scenario: PlatformScenario, has_known_bank: bool, arrivals: float) -> None:
    if (retraining := scenario.platform.retraining) is None:
        return
    if has_known_bank:
        problem = "with `data.bank` nothing is fitted. Give responses in place of the bank."
        raise InputError(problem, key="platform.retraining")
    if not retraining.tracker and scenario.diagnoser is None:
        raise InputError(
            "without a `diagnoser` there is nothing else to refit. Name one, or set this to true.",
            key="platform.retraining.tracker",
        )
    count, gap = arrivals / (retraining.after or 1), max(retraining.every or 0, retraining.duration)
    if gap and (end := end_of_arrivals(scenario.arrivals)):
        count = min(count, end / gap)
    if count > MAX_RETRAININGS:
        problem = f"about {count:,.0f} real refits are above the limit of {MAX_RETRAININGS:,}."
        raise InputError(f"{problem} Retrain less often.", key="platform.retraining")


def check_closing(scenario: PlatformScenario) -> None:
    if (closes := scenario.platform.closes) is None:
        return
    everyone = expected_total(scenario.arrivals, None, Draws(scenario.seed))
    [in_time] = expected_before(scenario.arrivals, np.array([closes]), Draws(scenario.seed))
    if not in_time:
        raise InputError(
            "the exam would close before anyone arrives. It is a time since the start of the "
            "run, so raise it. For the length of a test, give `time_limit`.",
            key="platform.closes",
        )
    if everyone - in_time >= 0.5:
        note(
            f"platform.closes: about {everyone - in_time:,.0f} students arrive after it. They "
            "take no test, and count as `unfinished`."
        )
