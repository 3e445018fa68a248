"""Dense linear algebra that answers Ctrl-C, though a LAPACK call of a wide fit takes seconds."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.linalg import lapack, solve_triangular

from condist._typing import Floats

#: Up to this many rows, any one call takes a fraction of a second.
_QUICK = 1000
_BLOCK = 256


def cholesky(matrix: Floats) -> Floats | None:
    """The lower factor, or None if there is none. It overwrites the symmetric ``matrix``."""
    factor, failure = _patiently(partial(lapack.dpotrf, lower=True, overwrite_a=True), matrix.T)
    return None if failure else factor


def eigh(matrix: Floats) -> tuple[Floats, Floats]:
    return _patiently(np.linalg.eigh, matrix)


def inverse(factor: Floats) -> Floats:
    """The inverse of a matrix, from its lower Cholesky factor."""
    if len(factor) <= _QUICK:
        lower = lapack.dpotri(factor, lower=True)[0]
        full = lower + lower.T
        full.flat[:: len(full) + 1] = lower.diagonal()
        return full
    # SciPy's routine keeps the interpreter's lock, so this goes by blocks, from the last.
    full = np.empty(factor.shape)
    for start in reversed(range(0, len(factor), _BLOCK)):
        own, rest = slice(start, start + _BLOCK), slice(start + _BLOCK, None)
        slopes = solve_triangular(factor[own, own], factor[rest, own].T, trans="T", lower=True)
        full[own, rest] = -slopes @ full[rest, rest]
        full[rest, own] = full[own, rest].T
        full[own, own] = inverse(factor[own, own]) - slopes @ full[rest, own]
    return full


def _patiently[Result](call: Callable[[Floats], Result], matrix: Floats) -> Result:
    """Wait for a long call on another thread, since waiting can be interrupted."""
    if len(matrix) <= _QUICK:
        return call(matrix)
    pool = ThreadPoolExecutor(1)
    pending = pool.submit(call, matrix)
    pool.shutdown(wait=False)
    return pending.result()
