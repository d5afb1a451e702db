"""The D-rule with MAP estimates in plain batched float64 NumPy: the engine's yardstick."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from cat_sim.arrays import Ints
from cat_sim.data.bank import Bank


def adaptive_tests(bank: Bank, students: int, answer: Callable[[Ints], Ints], length: int) -> Ints:
    """The items that each student is asked. `answer` takes an item for each student."""
    slopes, intercepts, precision = bank.slopes, bank.intercepts, np.linalg.inv(bank.correlation)
    squares = np.einsum("jd,je->dej", slopes, slopes).reshape(-1, len(bank))
    mean, covariance = np.zeros((students, bank.dimensions)), bank.correlation[None]
    asked, correct = np.empty((students, 0), int), np.empty((students, 0))
    for _ in range(length):
        chance = expit(mean @ slopes.T + intercepts)
        gains = chance * (1 - chance) * (covariance.reshape(len(covariance), -1) @ squares)
        np.put_along_axis(gains, asked, -1, axis=1)
        items = gains.argmax(axis=1)
        asked, correct = np.column_stack([asked, items]), np.column_stack([correct, answer(items)])
        own, move = slopes[asked], np.inf
        while np.max(move) > 1e-9:
            chance = expit((own @ mean[:, :, None])[:, :, 0] + intercepts[asked])
            hessian = precision + (own.mT * (chance * (1 - chance))[:, None]) @ own
            gradient = own.mT @ (correct - chance)[:, :, None] - (mean @ precision)[:, :, None]
            step = np.linalg.solve(hessian, gradient)
            move = np.abs(own @ step).max(axis=1)
            mean += step[:, :, 0] / np.maximum(1, move / 2)
        covariance = np.linalg.inv(hessian)
    return asked
