"""The cumulative link model of McCullagh (1980): P(y <= k) is F(cut_k - eta)."""

from dataclasses import dataclass, replace

import numpy as np

from condist._typing import Floats
from condist.sampling.sandwich import Labels
from condist.splines.likelihoods.base import Likelihood, Strength
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.links import FAR, LINKS, Link
from condist.splines.solver.newton import Objective
from condist.splines.space.function import FittedFunction
from condist.splines.space.margin import Margin
from condist.splines.space.tensor import Derivatives, Space, multiply

#: The label of the factor of cuts. No column's label starts with a space.
CUT = " cut"


@dataclass(frozen=True)
class Ordinal(Likelihood[FittedFunction]):
    """The cuts are one more factor, so a row's bounds are two values of one function.

    That function, eta less the cut, is the fit's context. The fit's own is its mean over the cuts.
    """

    link: str

    @property
    def events(self) -> float:
        return self.size - float(self._totals.max())

    @property
    def _totals(self) -> Floats:
        return np.bincount(self.data.target.astype(np.intp), self.data.row_weights)

    def fit(self, space: Space, penalty: Strength) -> Fit[FittedFunction]:
        data, link, labels = self.data, LINKS[self.link], self.data.target.astype(np.intp)
        count, weights = len(self._totals) - 1, data.row_weights
        names = tuple(map(str, range(count)))
        cuts = Margin.from_levels(CUT, None, "factor", np.arange(float(count)), names)
        margins, products = (*space.margins, cuts), (*space.products, (len(space.margins),))
        joint = replace(space, margins=margins, products=products)
        own, of_cuts = joint.positions(space.slices), joint.slices[len(space.margins),]
        # Each row stands twice in the design: at the cut below its class, and at the one above.
        below, above = np.maximum(np.arange(count + 1) - 1, 0), np.r_[:count, count - 1]
        columns = [np.tile(column, 2) for column in space.columns(data.matrix)]
        places = np.append(below[labels], above[labels]).astype(float)
        design = joint.design([*columns, places], len(places), self.runner.threads)
        gaps = np.zeros((count + 1, joint.dimension))
        gaps[:, of_cuts] = (cuts.spectral[above] - cuts.spectral[below])[:, 1:]
        lowest, highest = np.flatnonzero(labels == 0), np.flatnonzero(labels == count)

        def rows(coefficients: Floats) -> tuple[Floats, Floats, Floats, Floats]:
            bounds = -multiply(design, joint.to_local(coefficients)).reshape(2, -1).clip(-FAR, FAR)
            bounds[0, lowest], bounds[1, highest] = -FAR, FAR
            return _derivatives(link, bounds, weights)

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            values, scores, curvatures, ties = rows(coefficients)
            at = joint.from_local(design.sums(scores, curvatures if full else None))
            if full:
                at.information[:] += (gaps.T * np.bincount(labels, ties)) @ gaps
            return at._replace(value=float(values.sum()))

        def scores(coefficients: Floats, clusters: Labels) -> Floats:
            twice = np.tile(clusters[0], 2), clusters[1]
            return joint.from_cluster_sums(
                design.cluster_sums(rows(coefficients)[1], twice), twice[1]
            )

        def curvatures(coefficients: Floats, pulls: Floats, clusters: Labels) -> Floats:
            (*_, bends, ties), owners = rows(coefficients), clusters[0].astype(np.intp)
            twice, along = (np.tile(clusters[0], 2), clusters[1]), joint.to_local(pulls).ravel()
            tied = np.bincount(owners, ties * (pulls @ gaps.T)[owners, labels] ** 2, clusters[1])
            return design.cluster_curvatures(bends, along, twice) + tied

        start = np.zeros(joint.dimension)
        start[np.r_[0, of_cuts]] = np.linalg.solve(
            cuts.spectral, -link.icdf(self._totals.cumsum()[:-1] / self.size)
        )
        gram = joint.from_local(design.sums(*[np.tile(weights, 2)] * 2)).information
        sandwich = self._cluster_sandwich(scores, curvatures)
        found = self._maximise(
            joint, Objective(evaluate, start, data.size), gram, penalty, sandwich
        )
        whole, pairs, ratios = found.function, np.ix_(own, own), found.ratio_statistics
        function = FittedFunction(
            space, whole.coefficients[own], whole.covariance[pairs], whole.inner_product[pairs]
        )
        return replace(
            self._fitted(found, found.value, replace(whole, space=replace(joint, has_axis=True))),
            function=function,
            cancelled="constant",
            freedom=found.freedom[own],
            prior_variances=found.prior_variances[own],
            ratio_statistics=None if ratios is None else ratios[own],
            extra_parameters=count - 1,
        )

    def residuals(self, fit: Fit[FittedFunction]) -> Floats | None:
        data = self.data
        bounds = class_bounds(fit.context.along_axis(data.matrix, self.runner.threads))
        own = np.take_along_axis(bounds, data.target.astype(np.intp)[:, None] + [0, 1], 1)
        return _derivatives(LINKS[self.link], own.T, 1.0)[1].reshape(1, 2, -1).sum(axis=1)


def class_bounds(table: Floats) -> Floats:
    """From eta less each cut, the latent errors between which each class lies."""
    return np.pad(-table.clip(-FAR, FAR), [(0, 0), (1, 1)], constant_values=(-FAR, FAR))


def _derivatives(
    link: Link, bounds: Floats, weights: Floats | float
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each row's log-likelihood, and its score and curvature in minus each of its two bounds.

    The last is its curvature in their difference, which makes up the rest of the information.
    """
    masses = link.between(*bounds)
    ratios = link.pdf(bounds) / masses * [[1], [-1]]
    curvatures = ratios * (ratios.sum(axis=0) + link.slope(bounds))
    ties = -weights * ratios.prod(axis=0)
    return (
        weights * np.log(masses),
        (weights * ratios).ravel(),
        (weights * curvatures).ravel(),
        ties,
    )
