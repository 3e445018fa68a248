from importlib import import_module
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import mean_pinball_loss

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
HEADER = "number_stores,house_age,transaction_date,distance_mrt,price\n"
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(EXAMPLES)
    main, comparator = import_module("house_prices").main, import_module("quantile_index")


def rows_of(table):
    cells = [line.split() for line in table.splitlines()[1:]]
    return {" ".join(row[:2]): np.array(row[2:], float) for row in cells}


def test_our_directions_beat_the_published_ones(shared, tmp_path, capsys):
    main([str(shared / "data" / "house.csv"), "--figure", str(tmp_path / "figure.png")])
    _, criteria, _, correlations, _, losses = capsys.readouterr().out.split("\n\n")
    criteria, correlations = rows_of(criteria), rows_of(correlations)

    published = {"empirical": 0.0753364920, "uniform": 3.6779176314, "mean": 62.4262099975}
    for column, (model, value) in enumerate(published.items(), start=4):
        assert criteria[f"{model}, paper"][column] == pytest.approx(value, abs=1e-6)
        assert min(criteria, key=lambda name: criteria[name][column]) == f"{model}, ours"
    assert criteria["quantile, paper"][:4].round(3).tolist() == [0.152, -0.06, 0.987, -0.004]

    is_published = [name.endswith("paper") for name in correlations]
    matrix = np.array(list(correlations.values()))
    assert matrix.shape == (8, 8)
    assert matrix[is_published][:, is_published].min() > 0.98
    assert matrix[-1, -2] > 0.99
    losses = [float(line.split()[-1]) for line in losses.splitlines()[1:]]
    assert len(losses) == 3
    assert max(losses) < 1.1 * min(losses)
    assert matplotlib.image.imread(tmp_path / "figure.png").std() > 0


def test_the_comparator_finds_a_direction_and_curves_that_need_not_rise():
    rng = np.random.default_rng(0)
    X, alpha = rng.uniform(-1, 1, (1500, 3)), np.array([2, -2, 1]) / 3
    centre, spread = np.sin(2 * X @ alpha), 0.2 + 0.1 * X @ alpha
    y = rng.normal(centre, spread)
    model = comparator.QuantileIndex.fit(X, y)
    quantiles, levels = model.quantiles(X), comparator.LEVELS
    assert np.linalg.norm(model.coef_ - alpha) < 0.03
    assert np.abs(quantiles - norm(centre, spread).ppf(levels[:, None]).T).mean() < 0.04
    assert np.diff(model.quantiles(3 * X)).min() >= 0
    losses = [mean_pinball_loss(y, q, alpha=p) for q, p in zip(quantiles.T, levels, strict=True)]
    assert comparator.check_loss(y, quantiles) == pytest.approx(sum(losses))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("", "No columns"),
        (HEADER, "fewer than two rows"),
        ("a,b\n1,2\n3,4\n", "no column named number_stores"),
        (HEADER + "1,2,3,4,5\n1,old,3,4,5\n", "house_age is not a number in data row 2"),
        (HEADER + "1,2,3,4,\n1,2,3,4,5\n", "price is not a number in data row 1"),
    ],
)
def test_bad_data_are_named(tmp_path, text, cause):
    data, figure = tmp_path / "data.csv", tmp_path / "figure.png"
    if text is not None:
        data.write_text(text)
    with pytest.raises(SystemExit, match=cause):
        main([str(data), "--figure", str(figure)])
    assert not figure.exists()
