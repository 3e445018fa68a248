"""The values in index_values_1.pickle, which commit f5a3f5d wrote by running this file."""

import pickle
from pathlib import Path

import condist
import numpy as np

PATH = Path(__file__).with_name("index_values_1.pickle")
X = np.c_[np.sin(np.arange(40)), np.arange(40) % 3]
Y = 1 + np.arange(40) * 7 % 11 + np.round(6 + 6 * X[:, 0])
TABLE = np.rec.fromarrays([X[:, 0], np.resize(["east", "west", "north"], 40)], names="age,town")


class Line:
    """A user's regressor. One of scikit-learn's would tie the file to that library's version."""

    def get_params(self, deep=True):
        return {}

    def fit(self, X, y):
        self.coef_ = np.linalg.lstsq(np.c_[np.ones(len(X)), X], y)[0]
        return self

    def predict(self, X):
        return self.coef_[0] + np.asarray(X) @ self.coef_[1:]


def answers(forecast):
    grids = forecast.cdf_grid([6, 12]), forecast.quantiles([0.2, 0.6])
    return np.column_stack([*grids, forecast.mean(), forecast.crps(9)])


if __name__ == "__main__":
    import index_values

    line, weights = index_values.Line(), 1 + np.arange(40) % 2
    atoms = condist.Atoms([6, 12], [2, 1])
    fits = {
        "atoms": (condist.DistributionalIndexRegressor(atoms, effort=0.1).fit(X, Y, weights), X),
        "falling": (condist.IsotonicDistributionalRegressor(False).fit(-X[:, 0], Y), -X[:, 0]),
        "given": (condist.LearnedIndexRegressor(line).fit(X, Y), X),
        "coded": (condist.LearnedIndexRegressor(line).fit(TABLE, Y), TABLE),
        "prefit": (condist.LearnedIndexRegressor(line.fit(X, -(Y**-1)), "prefit").fit(X, Y), X),
    }
    values = {}
    for name, (model, table) in fits.items():
        new = np.asarray(table[:6], table.dtype.descr) if table.dtype.names else 0.9 * table[:6]
        forecast = model.predict_distribution(new)
        values[name] = model, new, forecast, answers(forecast)
    PATH.write_bytes(pickle.dumps(values, protocol=5))
