"""The uncertainty of a direction, and of the quantile curves over it."""
