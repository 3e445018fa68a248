"""The link from an index to a censored response."""

from dataclasses import dataclass
from typing import Self

from condist._threads import thread_count
from condist._typing import Floats
from condist.data import Dataset
from condist.distributions import Distributions
from condist.distributions.interpolation import locate
from condist.distributions.survival import SurvivalDistributions
from condist.distributions.survival_fit import SurvivalFit
from condist.storage import Record


@dataclass(frozen=True, repr=False, eq=False)
class SurvivalLink(Record, kind="survival_link"):
    """Survival IDR, and equation (5) between its knots."""

    fit: SurvivalFit

    @classmethod
    def of(cls, data: Dataset, z: Floats, n_jobs: int | None, *, is_smooth: bool) -> Self:
        stop, event = data.target["stop"], data.target["event"]
        return cls(SurvivalFit.of(z, stop, event, data.row_weights, n_jobs, is_smooth=is_smooth))

    def forecast(self, z: Floats, matrix: Floats, rule: str, n_jobs: int | None) -> Distributions:
        return SurvivalDistributions(
            self.fit, *locate(self.fit.knots, z, rule, thread_count(n_jobs))
        )
