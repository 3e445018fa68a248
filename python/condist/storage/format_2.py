"""Turns the states of format 2 into today's. A field that has a default needs no migration."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from condist.storage.states import KIND, State, mapped, state

type Migration = Callable[[State], State]

#: By kind. The states inside a state are already migrated.
_MIGRATIONS: dict[str, Migration] = {}


def migrated(value: Any) -> Any:
    value = mapped(migrated, value)
    has_one = type(value) is dict and value.get(KIND) in _MIGRATIONS
    return _MIGRATIONS[value[KIND]](value) if has_one else value


def _migrates(*kinds: str) -> Callable[[Migration], None]:
    return lambda migration: _MIGRATIONS.update(dict.fromkeys(kinds, migration))


@_migrates("stratified_forecast")
def _(old: State) -> State:
    used, owners = np.unique(old["strata"], return_inverse=True)
    parts = (old["baselines"][j] | {"risks": old["risks"][old["strata"] == j]} for j in used)
    return state("concatenated_forecast", parts=tuple(parts), owners=owners)


@_migrates("kernel_regression")
def _(old: State) -> State:
    factors = old["factors"]
    new: State = {"columns": np.arange(len(factors)), "is_category": np.zeros(len(factors), bool)}
    new |= {"factors": factors[None], "variances": np.ones(1)}
    return old | new | {"landmarks": old["landmarks"] / factors}


@_migrates("index_model")
def _(old: State) -> State:
    link = old["link"]
    link = state("order_link", fit=link) if link[KIND] == "partial_order_link" else link
    return _with_level(old) | {"link": link}


@_migrates("drift")
def _(old: State) -> State:
    """Its table becomes a track, which is 0 among the fitted times and remote beyond them."""
    half, clock = len(old["times"]) // 2, old["clock"]
    ends = tuple(old["times"][half - 1 : half + 1].tolist())
    keys = (old["times"] - ends[0]) / (ends[1] - ends[0])
    keys[half - 1 : half + 1] += -1e-15, 1e-15
    table = np.array([old["means"], old["variances"], np.ones(2 * half)])
    track = state(
        "track", keys=np.insert(keys, half, [0, 1]), table=np.insert(table, [half] * 2, 0, axis=1)
    )
    return state(
        "level",
        clock=clock | {"span": tuple(np.clip(ends, *clock["span"]).tolist())},
        ends=ends,
        keeps_shape=True,
        far=state("level_layer", tracks=state("tracks", shared=track), share=old["noise_share"]),
    )


@_migrates("spline_fit")
def _(old: State) -> State:
    """Its scale was the design effect times the unit of the weights, which only the AIC uses."""
    if effect := old.get("effect"):
        # The log-likelihood was that given the effects, so they count as parameters.
        old = old | {"extra_parameters": old.get("extra_parameters", 0) + effect["parts"][0]["edf"]}
    return {"design_effect" if name == "scale" else name: value for name, value in old.items()}


@_migrates("grouping")
def _(old: State) -> State:
    slope = state("slope", column=old["slope"], centre=old["centre"], scale=old["scale"])
    slopes = () if old["slope"] is None else (slope,)
    return state("grouping", columns=(old["column"],), levels=old["levels"][:, None], slopes=slopes)


@_migrates("random_effect")
def _(old: State) -> State:
    """A fit had one at most, with a block of the posterior covariance for each level."""
    starts = np.arange(len(old["posterior"]) + 1)
    upper = sparse.triu(sparse.bsr_array((old["posterior"], starts[:-1], starts)), format="csr")
    return state(
        "random_effects",
        parts=({name: v for name, v in old.items() if name not in ("posterior", "loadings")},),
        posterior=(upper.data, upper.indices, upper.indptr),
        loadings=old["loadings"],
        mixes_levels=False,
    )


@_migrates("density_drift")
def _(old: State) -> State:
    return _with_level(old) | {KIND: "density_level"}


@_migrates("noise")
def _(old: State) -> State:
    return _with_level(old) | {"follows_level": False}


def _with_level(old: State) -> State:
    return {"level" if name == "drift" else name: value for name, value in old.items()}


_migrates("density_extent")(_with_level)
