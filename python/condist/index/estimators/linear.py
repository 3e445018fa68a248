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
        """The index ``X @ coef_`` of each row, plus ``missing_coef_`` for its gaps."""
        return self._index(X) + self._model.index.shift @ self._model.index.coef

    def _attributes(self, model: IndexModel[LinearIndex, LinkType]) -> State:
        index, names = model.index, np.array(model.schema.indicator_labels, dtype=object)
        # scikit-learn's selectors take each entry of coef_ for a column of X.
        d = len(names) - len(model.schema.gaps)
        found = {"coef_": index.coef[:d], "coef_names_": names[:d], "criterion_": index.criterion}
        found["missing_coef_"] = dict(zip(names[d:], index.coef[d:].tolist(), strict=True))
        if (errors := index.errors) is not None:
            found["coef_se_"] = errors.standard_errors[:d]
            found["coef_cov_"] = errors.covariance[:d, :d]
        return super()._attributes(model) | found
