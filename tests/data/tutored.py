"""The log of a made-up platform that matches its items to each student."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

_GRID = np.linspace(-4, 4, 33)


@cache
def tutored_log(slope_sd=0.0, students=3000, items=200, length=25, miskeyed=()):
    """Each next item is one that the student should get right three times in four."""
    random = np.random.default_rng(7)
    slopes, intercepts = random.lognormal(0, slope_sd, items), random.normal(0.8, 1.3, items)
    abilities, everyone = random.normal(size=students), np.arange(students)
    curves = expit(np.outer(slopes, _GRID) + intercepts[:, None])
    beliefs = np.tile(np.exp(-(_GRID**2) / 2), (students, 1))
    barred, steps = np.zeros((students, items)), []
    for step in range(length):
        logits = np.outer(beliefs @ _GRID / beliefs.sum(axis=1), slopes) + intercepts
        item = (np.abs(logits - np.log(3)) + random.random(barred.shape) / 2 + barred).argmin(1)
        right = random.random(students) < expit(abilities * slopes[item] + intercepts[item])
        right ^= np.isin(item, miskeyed)
        barred[everyone, item] = np.inf
        beliefs *= np.where(right[:, None], curves[item], 1 - curves[item])
        columns = {"student": everyone, "item": item, "correct": right * 1, "order_id": step}
        steps.append(pd.DataFrame(columns))
    return pd.concat(steps, ignore_index=True)
