"""What a set of answers holds, and what in it deserves a look before a model is fitted."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cat_sim.data.miskeyed import find_miskeyed
from cat_sim.data.read_options import DEFAULTS, ReadOptions
from cat_sim.data.readers.answers.read import read_responses
from cat_sim.data.tables.files import Source
from cat_sim.errors import collect_notes, listing

_FEW_ANSWERS = 20


def audit(
    responses: Source, qmatrix: Source | None = None, options: ReadOptions = DEFAULTS
) -> dict[str, Any]:
    """Summarise a file of answers in counts and lists, and under `findings` in plain sentences.

    The counts are of what a model would see, after repeats and students without answers are gone.
    """
    with collect_notes() as notes:
        attempts, everyone = read_responses(responses, qmatrix, options)
    pool = everyone.pool
    answers, items = attempts.answered(everyone).answers, pool.items
    asked = np.bincount(answers.item, minlength=len(items))
    seen = np.zeros((len(items), pool.top_scores.max() + 1), bool)
    seen[answers.item, answers.correct] = True
    has_unused = (pool.top_scores > 1) & (seen.sum(axis=1) <= pool.top_scores)
    measured = pool.needs[asked > 0].any(axis=0)
    report = {
        "students": len(answers),
        "items": len(items),
        "concepts": len(pool.concepts),
        "answers": len(answers.item),
        "correct": int(answers.correct.sum()),
        "repeats": len(attempts.item) - len(answers.item),
        "students_without_answers": len(everyone.students) - len(answers),
        "unanswered_items": items[asked == 0].tolist(),
        "rarely_answered_items": items[(asked > 0) & (asked < _FEW_ANSWERS)].tolist(),
        "constant_items": items[seen.sum(axis=1) == 1].tolist(),
        "miskeyed_items": items[find_miskeyed(answers, len(items))].tolist(),
        "unmeasured_concepts": pool.concepts[~measured].tolist(),
        "indistinguishable_concepts": pool.take(np.flatnonzero(asked)).twin_concepts(),
    }
    if pool.polytomous:
        report["categories"] = int(pool.top_scores.max() + 1)
        report["items_with_unused_scores"] = items[has_unused].tolist()
    return report | {"findings": [*notes, *_findings(report, options.attempts)]}


def _findings(report: dict[str, Any], attempts: str) -> Iterator[str]:
    miskeyed = (
        "People who score high on the other items score low on these: {}. If they are worded the "
        "other way round, list them under `reverse`."
        if "categories" in report
        else "Check the key of these items, which weaker students get right more often than "
        "stronger ones: {}."
    )
    sentences = {
        "repeats": f"Repeated answers left out: {{}}. The {attempts} one counts; see `attempts`.",
        "students_without_answers": "Students left out for having no answers: {}.",
        "miskeyed_items": miskeyed,
        "constant_items": "Everyone got the same score on these items, so they tell no "
        "students apart: {}.",
        "items_with_unused_scores": "These items have a score that no one got, so a fit counts it "
        "once, and the steps beside it will be rough: {}.",
        "unanswered_items": "No one answered these items: {}.",
        "rarely_answered_items": f"These items have fewer than {_FEW_ANSWERS} answers, so their "
        "parameters will be rough: {}.",
        "unmeasured_concepts": "No answered item needs these concepts: {}.",
    }
    for key, sentence in sentences.items():
        if found := report.get(key):
            yield sentence.format(listing(found) if isinstance(found, list) else f"{found:,}")
    if groups := report["indistinguishable_concepts"]:
        yield (
            "These concepts cannot be told apart, because the same items need them: "
            f"{listing(' = '.join(group) for group in groups)}. Merge them, or add items."
        )
