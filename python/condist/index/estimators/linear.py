"""What the estimators with a linear index show of it."""

import numpy as np

from condist._typing import Floats, Table
from condist.index.estimators.forecaster import IndexEstimator
from condist.index.linear import LinearIndex
from condist.index.model import IndexModel
from condist.storage import State


class LinearIndexEstimator[LinkType](IndexEstimator[LinearIndex, LinkType]):
    coef_: Floats

    def predict_index(self, X: Table) -> Floats:
        """The index ``X @ coef_`` of each row."""
        return self._index(X) + self._model.index.shift @ self._model.index.coef

    def _attributes(self, model: IndexModel[LinearIndex, LinkType]) -> State:
        index, names = model.index, np.array(model.schema.indicator_labels, dtype=object)
        found = {"coef_": index.coef, "coef_names_": names, "criterion_": index.criterion}
        if index.errors is not None:
            found |= {
                "coef_se_": index.errors.standard_errors,
                "coef_cov_": index.errors.covariance,
            }
        return super()._attributes(model) | found
