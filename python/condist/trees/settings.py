"""How large the default learners are, and how long they work."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Settings:
    """The first fields follow from the effort and the rows, so that the time follows the effort."""

    #: Boosting and each network are the mean of this many fits, or of as many times the folds.
    repeats: int
    #: The rows of the Gaussian process, and those that tune it. Each number costs its cube.
    exact_rows: int
    tuning_rows: int
    #: Its most kernels, and the steps of its tuning.
    kernels: int
    evaluations: int
    #: A network's steps, and the rows in each.
    steps: int
    batch: int
    #: Boosting's most rounds of ten trees, its rate, and a tree's leaves and shares of the data.
    rounds: int
    rate: float
    leaves: int
    row_share: float
    column_share: float

    #: The rows that each parameter of the kernels needs.
    rows_for_a_parameter: int = 15
    #: The networks' hidden layers and learning rate.
    hidden: tuple[int, ...] = (48, 48, 48)
    network_rate: float = 0.08
    #: For each network, the pieces into which it cuts a column, and its weight decay.
    networks: tuple[tuple[int, float], ...] = ((1, 0.15), (12, 0.05))
    #: Boosting's ridge in a leaf, the jitter of its gains, and the bend of its loss.
    trees: tuple[float, float, float] = (5.0, 0.5, 3.0)
    #: A learner, or this many more rounds of one, must lower the held-out loss by this share.
    patience: int = 3
    least_gain: float = 0.001
    #: A learner is stopped, and on a large table first tried, on this many held-out rows a fold.
    probes: int = 4000
    #: What it must gain in that trial, and what the curves of units must.
    trial_gain: float = 0.005

    @classmethod
    def of(cls, effort: float, rows: int) -> Self:
        repeats = max(round(effort**0.5), 1)
        each, size = effort / repeats, float(np.clip(rows / 2500, 1, 64))
        return cls(
            repeats,
            exact_rows=min(round(3000 * effort ** (1 / 3)) + 10, 8000),
            tuning_rows=round(800 * each ** (1 / 3)) + 10,
            kernels=min(3 + repeats, 8),
            evaluations=30 * min(repeats, 5),
            steps=round(350 * each * size ** (1 / 3)) + 20,
            batch=64 * round(2 * size ** (1 / 3)),
            rounds=round(40 * (each * size) ** (1 / 4)) + 5,
            rate=min(0.08 * size ** (1 / 6) / each ** (1 / 3), 0.3),
            leaves=round(32 * size ** (1 / 4)),
            row_share=0.8 / size ** (1 / 6),
            column_share=0.4 * size ** (1 / 6),
        )
