"""Concave extended linear models: maximum likelihood over sums of tensor products of splines.

Each folder imports only from those before it: `space` describes the functions, `solver` maximises
a concave log-likelihood, `likelihoods` fits each context in a given space, `selection` chooses the
space, and `estimators` is what users call.
"""
