"""Repeat the house price example of Balabdaoui, Henzi and Looser (2024): Table 2 and Figure 1.

The data are I-Cheng Yeh's Real Estate Valuation, https://doi.org/10.24432/C5J30W.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from condist import DistributionalIndexRegressor, MonotoneIndexRegressor, criterion
from matplotlib.figure import Figure
from numpy.typing import NDArray
from quantile_index import LEVELS, QuantileIndex, check_loss
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import RepeatedKFold

Floats = NDArray[np.float64]
Model = DistributionalIndexRegressor | MonotoneIndexRegressor | QuantileIndex

COVARIATES = ["number_stores", "house_age", "transaction_date", "distance_mrt"]
RESPONSE = "price"
DRAWN_LEVELS = [0.1, 0.5, 0.9]
TITLES = {
    "empirical": "Distributional, empirical Q",
    "uniform": "Distributional, uniform Q",
    "mean": "Monotone, for the mean",
    "quantile": "Non-crossing quantile curves",
}
# From the authors' replication files: Table 2 has only one or two digits of the last entry.
PUBLISHED = {
    "empirical": [0.7057185874711, -0.2626117588162, 0.6578880935687, -0.0134013346253],
    "uniform": [0.7502635620052, -0.1859314021357, 0.6344052728696, -0.0080031857655],
    "mean": [0.4146566276492, -0.1215422213962, 0.9018018900221, -0.0063812786541],
    "quantile": [1, -0.395, 6.489, -0.026],
}
#: The estimator exactly as the paper defines it.
PAPER = {"penalty": 0, "calibrate": False}


def read_sales(path: Path) -> tuple[Floats, Floats]:
    table = pd.read_csv(path).apply(pd.to_numeric, errors="coerce")
    if len(table) < 2:
        raise ValueError("it has fewer than two rows of data")
    for name in [*COVARIATES, RESPONSE]:
        if name not in table:
            raise ValueError(f"it has no column named {name}")
        if (bad := np.flatnonzero(~np.isfinite(table[name]))).size:
            raise ValueError(f"{name} is not a number in data row {bad[0] + 1}")
    return table[COVARIATES].to_numpy(float), table[RESPONSE].to_numpy(float)


def fit_models(X: Floats, y: Floats) -> dict[str, Model]:
    # The two distributional optima are so close that only a long search tells them apart.
    return {
        "empirical": DistributionalIndexRegressor("empirical", effort=20, **PAPER).fit(X, y),
        "uniform": DistributionalIndexRegressor("lebesgue", effort=20, **PAPER).fit(X, y),
        "mean": MonotoneIndexRegressor(effort=20).fit(X, y),
        "quantile": QuantileIndex.fit(X, y),
    }


def quantiles_of(model: DistributionalIndexRegressor | QuantileIndex, X: Floats) -> Floats:
    if isinstance(model, QuantileIndex):
        return model.quantiles(X)
    return model.predict_distribution(X).quantiles(LEVELS)


def held_out_table(X: Floats, y: Floats) -> pd.DataFrame:
    """The comparator's own loss, summed over the levels 0.1 to 0.9, in five-fold validation."""
    fitters = {
        "non-crossing quantile curves": QuantileIndex.fit,
        "the paper's estimator": DistributionalIndexRegressor(**PAPER).fit,
        "our default": DistributionalIndexRegressor().fit,
    }
    splitter = RepeatedKFold(n_splits=min(5, len(y)), n_repeats=2, random_state=0)
    losses = [
        [
            check_loss(y[test], quantiles_of(fit(X[train], y[train]), X[test]))
            for fit in fitters.values()
        ]
        for train, test in splitter.split(X)
    ]
    return pd.DataFrame({"check loss": np.mean(losses, axis=0)}, list(fitters))


def directions_of(models: dict[str, Model]) -> dict[str, Floats]:
    """Each published unit vector, followed by ours for the same model."""
    directions = {}
    for name, published in PUBLISHED.items():
        directions[f"{name}, paper"] = np.divide(published, np.linalg.norm(published))
        directions[f"{name}, ours"] = models[name].coef_
    return directions


def criterion_table(X: Floats, y: Floats, directions: dict[str, Floats]) -> pd.DataFrame:
    """Table 2, with the value of all three criteria at every direction."""
    alphas = np.array(list(directions.values()))
    table = pd.DataFrame(alphas, list(directions), ["stores", "age", "date", "distance"])
    table["empirical"] = criterion(X, y, alphas, weighting="empirical")
    table["uniform"] = criterion(X, y, alphas, weighting="lebesgue")
    means = np.array([IsotonicRegression().fit_transform(X @ alpha, y) for alpha in alphas])
    table["mean"] = np.mean((y - means) ** 2, axis=1)
    return table


def correlation_table(X: Floats, directions: dict[str, Floats]) -> pd.DataFrame:
    return pd.DataFrame({name: X @ alpha for name, alpha in directions.items()}).corr("spearman")


def draw_fits(X: Floats, y: Floats, models: dict[str, Model]) -> Figure:
    """Figure 1: the prices against each index, under the fitted quantiles or the fitted mean."""
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    panels = figure.subplots(1, len(models), sharey=True)
    centre = X.mean(axis=0)
    for panel, (name, model) in zip(panels, models.items(), strict=True):
        index = (X - centre) @ model.coef_
        grid = np.linspace(index.min(), index.max(), 1000)
        houses = centre + np.outer(grid, model.coef_)
        panel.scatter(index, y, s=8, color="0.65", linewidths=0)
        if isinstance(model, MonotoneIndexRegressor):
            panel.plot(grid, model.predict(houses), color="black", label="mean")
        else:
            quantiles = quantiles_of(model, houses)[:, np.isin(LEVELS, DRAWN_LEVELS)]
            panel.plot(grid, quantiles, label=[f"{level} quantile" for level in DRAWN_LEVELS])
        panel.set(title=TITLES[name], xlabel="Index, centred")
        panel.legend(frameon=False, loc="upper left", reverse=True)
    panels[0].set_ylabel("Price per unit area")
    return figure


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    columns = ", ".join([*COVARIATES, RESPONSE])
    parser.add_argument("data", type=Path, help=f"a CSV file with the columns {columns}")
    parser.add_argument(
        "--figure", type=Path, default="house_prices.png", help="the image to write"
    )
    arguments = parser.parse_args(argv)
    try:
        X, y = read_sales(arguments.data)
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot read {arguments.data}: {error}")

    models = fit_models(X, y)
    directions = directions_of(models)
    print("Each direction, and the criterion of each model there (lower is better):\n")
    print(criterion_table(X, y, directions).to_string(float_format="%.6f"))
    print("\nSpearman correlations between the indexes:\n")
    print(correlation_table(X, directions).to_string(float_format="%.3f"))
    print("\nThe quantiles' loss on held-out sales (lower is better):\n")
    print(held_out_table(X, y).to_string(float_format="%.2f"))
    try:
        draw_fits(X, y, models).savefig(arguments.figure, dpi=100)
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot write {arguments.figure}: {error}")


if __name__ == "__main__":
    main()
