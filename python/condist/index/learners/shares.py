"""The members' shares in the blend."""

import numpy as np
from scipy.optimize import nnls

from condist._typing import Floats

#: Rounds of reweighting, each of which about halves the distance to the optimum.
_ROUNDS = 4
#: Where the loss turns from a square to a line, in mean absolute errors.
_BEND = 3


def best_shares(table: Floats, target: Floats, weights: Floats, least_gain: float) -> Floats:
    """The non-negative shares with the least smooth Huber loss, and none for an idle column."""

    def fit(columns: list[int], bend: float) -> tuple[Floats, Floats]:
        shares, own = np.zeros(table.shape[1]), weights
        for _ in range(_ROUNDS):
            both = np.column_stack([table[:, columns], target])
            both -= np.average(both, 0, own)
            scaled = both * np.sqrt(own)[:, None]
            shares[columns] = nnls(scaled[:, :-1], scaled[:, -1])[0]
            errors = both[:, -1] - both[:, :-1] @ shares[columns]
            own = weights / np.hypot(1, errors / bend)
        return shares, errors

    def loss(errors: Floats) -> float:
        return float(np.sqrt(weights @ (np.hypot(1, errors / bend) - 1)))

    kept = list(range(table.shape[1]))
    bend = _BEND * float(np.average(np.abs(fit(kept, np.inf)[1]), weights=weights)) + 1e-12
    shares, errors = fit(kept, bend)
    limit = (1 + least_gain) * loss(errors)
    for j in np.argsort(shares)[:-1].tolist():
        fewer, errors = fit(others := [k for k in kept if k != j], bend)
        if loss(errors) <= limit:
            kept, shares = others, fewer
    return shares
