import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats, Rows

__version__: str

class Sample:
    def __init__(self, rows: int, weights: Floats | None, cuts: Rows) -> None: ...
    def monotone_fit(self, y: Floats, order: Rows, threads: int) -> tuple[Rows, Floats]: ...

class Design:
    def __init__(
        self, x: Floats, order: Rows, shift: Floats, factor: Floats, threads: int
    ) -> None: ...
    def project(self, alpha: Floats, out: Floats, threads: int) -> None: ...
    def group_sums(self, groups: Rows, count: int, weights: Floats, threads: int) -> Floats: ...
    def gram(self, weights: Floats, threads: int) -> Floats: ...
    def criterion(self, sample: Sample, scale: Floats, alphas: Floats, threads: int) -> Floats: ...
    def squared_error(self, sample: Sample, y: Floats, alphas: Floats, threads: int) -> Floats: ...

class Fit:
    def __init__(self, y: Floats, weights: Floats | None, order: Rows, threads: int) -> None: ...
    def look_up(
        self,
        positions: Rows,
        shares: Floats,
        values: Floats,
        inverse: bool,
        crossed: bool,
        out: Floats,
        threads: int,
    ) -> None: ...
    def tails(
        self, positions: Rows, y: Floats, levels: Floats, scale: Floats, squared: bool, threads: int
    ) -> tuple[Floats, Floats]: ...
    def gaps(self, scale: Floats, threads: int) -> Floats: ...

def argsort(values: Floats, threads: int) -> Rows: ...
def group_totals(groups: Rows, values: Floats, count: int) -> Floats: ...
def count_up_to(sorted: Floats, queries: Floats, threads: int) -> Rows: ...
def project(x: Floats, alpha: Floats, out: Floats, threads: int) -> None: ...
def column_ranges(x: Floats, threads: int) -> tuple[Floats, Floats]: ...
def canonical_order(
    x: Floats, y: Floats, threads: int
) -> tuple[Rows, NDArray[np.bool_], Floats]: ...

class PartialFit:
    def __init__(
        self, columns: Floats, points: Rows, y: Floats, weights: Floats, threads: int
    ) -> None: ...
    def answer(
        self, query: str, points: Floats, axis: Floats, values: Floats, threads: int
    ) -> None: ...

def survival_idr(
    groups: int, events: Floats, censored: Floats, out: Floats, threads: int
) -> None: ...
def concordant_pairs(
    stages: Rows, ranks: Rows, event_weights: Floats, weights: Floats
) -> tuple[float, float]: ...

class Pieces:
    def __init__(self, breaks: Floats, first: list[int], table: Floats) -> None: ...
    def answer(
        self,
        query: str,
        theta: Floats,
        span: tuple[float, float],
        is_density: bool,
        points: Floats,
        out: Floats,
        threads: int,
    ) -> None: ...

type _Clusters = tuple[NDArray[np.uintp], int]
type _Wanted = bool | _Clusters | tuple[Floats, _Clusters]

class SplineDesign:
    def __init__(
        self, margins: list[Pieces], columns: list[Floats], blocks: list[list[int]], threads: int
    ) -> None: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    def multiply(self, coefficients: Floats, out: Floats) -> None: ...
    def quadratic_forms(self, matrix: Floats, out: Floats) -> None: ...
    def sums(self, scores: Floats, curvatures: Floats | None) -> tuple[float, Floats, Floats]: ...
    def cluster_sums(self, scores: Floats, clusters: _Clusters) -> Floats: ...
    def cluster_curvatures(
        self, curvatures: Floats, directions: Floats, clusters: _Clusters
    ) -> Floats: ...
    def running_cluster_sums(
        self,
        risks: Floats,
        rates: Floats,
        shares: tuple[NDArray[np.uintp], NDArray[np.uintp], Floats],
        clusters: _Clusters,
    ) -> Floats: ...
    def regression(
        self,
        coefficients: Floats,
        family: tuple[str, float],
        y: Floats,
        weights: Floats | None,
        offsets: Floats | None,
        wanted: _Wanted,
    ) -> tuple[float, Floats, Floats]: ...
    def softmax(
        self,
        coefficients: Floats,
        labels: NDArray[np.uintp],
        weights: Floats | None,
        wanted: _Wanted,
    ) -> tuple[float, Floats, Floats]: ...
    def integral(
        self,
        coefficients: Floats,
        axis: Pieces,
        limits: tuple[Floats, Floats],
        weights: Floats | None,
        logarithm: bool,
        wanted: _Wanted,
    ) -> tuple[float, Floats, Floats]: ...
    def running_outer_products(
        self, risks: Floats, remaining: Floats, restarts: NDArray[np.bool_]
    ) -> Floats: ...

class Features:
    def __init__(self, knots: list[Floats | None], values: list[Floats]) -> None: ...
    def apply(self, matrix: Floats) -> Floats: ...

class Forest:
    def __init__(
        self,
        columns: NDArray[np.int32],
        thresholds: Floats,
        leaves: Floats,
        subsets: NDArray[np.uint8],
    ) -> None: ...
    def add(self, features: NDArray[np.float32], out: Floats) -> None: ...

class Booster:
    def __init__(
        self,
        features: NDArray[np.float32],
        is_category: list[bool],
        target: Floats,
        weights: Floats,
        is_held_out: NDArray[np.bool_],
        rate: float,
        leaves: int,
        ridge: float,
        row_share: float,
        column_share: float,
        jitter: float,
        reach: float,
        seed: int,
    ) -> None: ...
    def grow(self, trees: int) -> Floats: ...
    def trees(self) -> tuple[NDArray[np.int32], Floats, Floats, NDArray[np.uint8]]: ...

class Matern:
    def __init__(
        self, landmarks: Floats, factors: Floats, variances: Floats, is_category: list[bool]
    ) -> None: ...
    def covariance(self) -> Floats: ...
    def gradient(self, inverse: Floats, solved: Floats) -> Floats: ...
    def predict(self, rows: Floats, coefficients: Floats) -> Floats: ...

class Architecture:
    def __init__(self, inputs: list[list[float]], hidden: tuple[int, ...]) -> None: ...
    def predict(self, parameters: NDArray[np.float32], features: NDArray[np.float32]) -> Floats: ...

class Trainer:
    def __init__(
        self,
        architecture: Architecture,
        features: NDArray[np.float32],
        target: Floats,
        weights: Floats,
        schedule: tuple[int, int, float, float],
        seed: int,
    ) -> None: ...
    def train(self, steps: int) -> NDArray[np.float32]: ...

def ask_curves(
    query: str,
    grid: tuple[Floats, Floats],
    anchors: Floats,
    rows: tuple[Rows, Floats, Floats | None],
    scale: tuple[Floats, Floats, float],
    points: Floats,
    out: Floats,
    threads: int,
) -> None: ...
def elastic_net(
    gram: Floats, cross: Floats, penalties: tuple[float, float], signs: Floats, coefficients: Floats
) -> None: ...

type Series = tuple[NDArray[np.uintp], Floats, Floats]

def kalman_likelihoods(series: Series, models: Floats, values: Floats, threads: int) -> Floats: ...
def kalman_whiten(series: Series, model: Floats, columns: Floats) -> None: ...
def kalman_smooth(series: Series, model: Floats, values: Floats) -> Floats: ...
