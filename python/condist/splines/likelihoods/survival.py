"""What the likelihoods of censored times share."""

from dataclasses import dataclass, replace

import numpy as np

from condist._typing import Floats
from condist.data import Dataset
from condist.data.survival import SurvivalTimes
from condist.splines.likelihoods.base import Likelihood


@dataclass(frozen=True)
class SurvivalLikelihood[Context](Likelihood[Context]):
    """Its information comes from the events."""

    rows: SurvivalTimes
    takes_effects = True

    @property
    def size(self) -> float:
        return self.data.total(self.rows.event)

    @property
    def outcome(self) -> Floats:
        return self.rows.stop

    @property
    def _compared_rows(self) -> Dataset:
        # The successive intervals of a subject share covariates, but are no repeats.
        matrix = np.column_stack([self.data.matrix, self.rows.start])
        return replace(self.data, matrix=matrix, target=self.rows.stop)
