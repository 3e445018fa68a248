"""The sums over the training rows are the literal ones, whichever columns are mostly zero."""

import numpy as np
import pytest
from condist import _core
from condist.index.search.rows import TrainingRows
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize("shares", [[1, 1], [0.01, 0, 0.05], [0.02, 1, 0.03, 0.06, 0.5, 0.01]])
def test_sums_over_dense_and_sparse_columns(shares):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, len(shares))) * (rng.random((5000, len(shares))) < shares)
    rows = TrainingRows(X, rng.normal(size=5000), None, 2)
    table, weights, alpha = rows.table(slice(None)), rng.random(5000), rng.normal(size=len(shares))
    groups = rng.integers(3, size=5000, dtype=np.uint32)
    assert_allclose(rows.gram(weights), table.T * weights @ table, atol=1e-11)
    assert_allclose(
        rows.sums(weights, groups, 3), np.eye(3)[groups].T * weights @ table, atol=1e-11
    )
    _core.project(table, alpha, index := np.empty(5000), 1)
    assert_array_equal(rows.project(alpha), index)
