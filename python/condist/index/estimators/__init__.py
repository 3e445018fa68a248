"""The public estimators. Each reads a dataset, fits an index, and composes it with a link."""
