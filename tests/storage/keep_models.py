"""Saves a small model of each estimator that has none yet in the current format.

PYTHONPATH=tests python tests/storage/keep_models.py
"""

import pickle
from pathlib import Path

import numpy as np
from condist.storage.records import FORMAT
from condist.terms import factor, fourier, spline
from estimators import SAVED_CASES, answers

folder = Path(__file__).with_name(f"format_{FORMAT}")
folder.mkdir(exist_ok=True)
for name, case in SAVED_CASES.items():
    X, y = case.draw(40)
    if case.columns > 1 and not hasattr(case.estimator, "order"):
        X = np.rec.fromarrays([*X.T, np.resize(["east", "west"], 40)], names="age,day,town")
    terms = spline("age", knots=1) * factor("town") + fourier("day", period=1, harmonics=1)
    options = {"terms": terms} if name == "poisson" else {}
    model = case.fit(X, y, None if case.is_series else 1 + np.arange(40) % 2, **options)
    if not (path := folder / f"{name}.pickle").exists():
        new = np.asarray(X[:5], X.dtype.descr if X.dtype.names else None)
        path.write_bytes(pickle.dumps((model, new, answers(model, new)), protocol=5))
