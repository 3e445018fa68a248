"""The parts of the docstrings that the spline estimators share."""

from inspect import cleandoc, signature

_PARAMETERS = {
    "terms": """Terms, optional
    The space, written with `condist.terms`. The default is described above.""",
    "penalty": """\"auto" or float, default="auto"
    "auto" chooses a roughness penalty for each term by marginal likelihood. 0 is plain maximum
    likelihood, and raises `NoMaximumError` if there is no maximum. A positive number is one
    strength for all terms.""",
    "n_jobs": """int, optional
    The number of threads, by default all usable cores. It does not change the result.""",
    "verbose": """bool, default=False
    Whether to show a progress bar.""",
    "missing": """{"indicate", "error"}, default="indicate"
    Whether a missing covariate is information, or is refused, as a new category then is too.""",
    "weight_type": """{"relative", "frequency"}, default="relative"
    Whether the scale of ``sample_weight`` has no effect, or the weights count copies of rows.""",
    "time": """\"auto", column or None, default="auto"
    The column that orders the rows, so that smoothing and errors allow for dependence between
    neighbours. "auto" is the first column of dates with at most 10% missing, or else a pandas index
    of dates.""",
    "series": """\"auto", column, list of columns or None, default="auto"
    The units of a panel, each of which has its own level and trend. "auto" takes columns that, with
    the time, identify the rows.""",
}
_FITTED_DOC = """notes_ : list of str
        What the fit decided by itself, in sentences.
    terms_ : Terms
        The terms that were fitted.
    knots_ : dict
        The interior knots of each spline, by its variable's name.
    log_likelihood_ : float
        The weighted sum over the data, without the penalty.
    edf_ : float
        The effective degrees of freedom. With ``penalty=0`` it is the rank of the space.
    aic_ : float
        Akaike's criterion. A design effect multiplies the price of each degree of freedom.
    random_variances_ : dict
        The variance of each random intercept and slope, by the name of its term."""


def filled(cls: type) -> str:
    """A class's docstring, with the shared parameters that it takes and the shared attributes."""
    taken = signature(cls.__init__).parameters  # type: ignore[misc]
    shared = "\n".join(f"{name} : {text}" for name, text in _PARAMETERS.items() if name in taken)
    text = cleandoc(cls.__doc__ or "").replace("{parameters}", shared)
    return text.replace("{attributes}", cleandoc(_FITTED_DOC))
