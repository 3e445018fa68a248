import numpy as np
import pytest
from condist import DistributionalIndexRegressor, MonotoneIndexRegressor, criterion
from condist.index.search.evolution import Evolution
from index.samples import single_index
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize(
    ("model", "bound"),
    [
        (DistributionalIndexRegressor("empirical"), 0.07392),
        (DistributionalIndexRegressor("lebesgue"), 3.612),
        (MonotoneIndexRegressor(), 59.75),
    ],
    ids=["empirical", "lebesgue", "mean"],
)
def test_house_prices_beat_the_paper_for_every_seed(house, model, bound):
    reached = [model.set_params(random_state=seed).fit(*house).criterion_ for seed in range(20)]
    assert max(reached) <= bound


def test_a_lower_valley_far_from_the_start_is_found(shared):
    table = np.loadtxt(shared / "data" / "energy.csv", delimiter=",", skiprows=1)
    # The valley around the least squares direction goes no lower than 0.0308.
    assert DistributionalIndexRegressor().fit(table[:, :-1], table[:, -1]).criterion_ < 0.029


@pytest.mark.parametrize("response", ["continuous", "count", "binary", "heavy"])
@pytest.mark.parametrize(("n", "d"), [(300, 2), (20_000, 3), (1000, 8), (3000, 30)])
def test_the_fit_is_no_worse_than_the_true_index(n, d, response):
    X, y, alpha = single_index(n, d, response, seed=0)
    model = DistributionalIndexRegressor().fit(X, y)
    assert model.criterion_ <= criterion(X, y, alpha)
    assert model.criterion_ == pytest.approx(criterion(X, y, model.coef_), rel=1e-12)
    assert np.corrcoef(model.predict_index(X), X @ alpha)[0, 1] > 0.95


@pytest.mark.parametrize("method", ["least_squares", "score"])
def test_lemma_1_an_increasing_map_of_y_changes_nothing(method):
    X, y, _ = single_index(400, 4, "continuous", seed=1)
    model = DistributionalIndexRegressor(method=method)
    assert_array_equal(model.fit(X, y).coef_, model.fit(X, np.arcsinh(y) ** 3 - 7).coef_)


@pytest.mark.parametrize("estimator", [DistributionalIndexRegressor, MonotoneIndexRegressor])
def test_the_units_of_x_change_nothing(estimator):
    X, y, _ = single_index(400, 4, "continuous", seed=2)
    units = np.array([1e-7, -3.7, 1e9, 1])
    plain, rescaled = estimator().fit(X, y), estimator().fit(X * units, y)
    ratios = rescaled.coef_ * units / plain.coef_
    assert_allclose(ratios, ratios[0], rtol=1e-6)
    assert rescaled.criterion_ == pytest.approx(plain.criterion_, rel=1e-12)


@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_the_grid_refines_its_best_point_and_the_default_matches_it(d):
    rng = np.random.default_rng(d)
    X = rng.random((500, d))
    y = -((X.sum(axis=1) / np.sqrt(d)) ** 3) + 0.3 * rng.normal(size=500)
    grid = DistributionalIndexRegressor(search="grid").fit(X, y)
    assert_allclose(grid.coef_, -(d**-0.5), atol=0.1)
    assert grid.criterion_ <= criterion(X, y, -np.ones(d))
    assert DistributionalIndexRegressor().fit(X, y).criterion_ <= grid.criterion_ * (1 + 1e-4)


def test_a_perfect_order_is_found():
    X = np.random.default_rng(0).normal(size=(40, 2))
    assert DistributionalIndexRegressor().fit(X, np.exp(3 * X @ [1, -2])).criterion_ == 0


def test_the_progress_bar_is_shown_on_request(capsys):
    X, y, _ = single_index(100, 2, "continuous", seed=0)
    DistributionalIndexRegressor().fit(X, y)
    assert capsys.readouterr().err == ""
    DistributionalIndexRegressor(verbose=True).fit(X, y)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("count", [1, 10])
@pytest.mark.parametrize("wild", [-999, 1e30])
def test_wild_cells_do_not_hide_their_column(count, wild):
    rng, alpha = np.random.default_rng(0), np.array([2, 1, -1, 0]) / np.sqrt(6)
    X = rng.normal(size=(1000, 4))
    y = rng.normal(X @ alpha, 0.4)
    X[:count, 0] = wild
    assert DistributionalIndexRegressor().fit(X, y).criterion_ <= criterion(X, y, alpha)
    for model in DistributionalIndexRegressor(method="score"), MonotoneIndexRegressor():
        np.testing.assert_allclose(model.fit(X, y).coef_, alpha, atol=0.06)


@pytest.mark.parametrize(("d", "is_rotated"), [(1, False), (10, True), (70, False)])
def test_the_evolution_learns_the_shape_of_a_narrow_valley(d, is_rotated):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(d, d)))[0] if is_rotated else np.eye(d)
    strategy = Evolution(d, 30, rng)
    for _ in range(120 + 12 * d):
        points = strategy.ask()
        strategy.tell(np.square((points - 3) @ axes * np.logspace(0, 3, d)).sum(axis=1))
    assert np.abs(points - 3).max() < 1e-4
