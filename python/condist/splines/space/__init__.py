"""Spaces of functions: margins, their tensor products, and fitted members of them."""
