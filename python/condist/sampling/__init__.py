"""Which rows belong together, and what follows for folds, subsamples and standard errors."""
