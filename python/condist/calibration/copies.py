"""Whether the copies of a row may be parted when rows are held out."""


def are_separate_observations(cells: int, rows: int, observations: float) -> bool:
    """Whether new data would repeat the distinct ``rows`` as their copies do.

    They would in a table of counts, where ``cells``, the distinct covariate values, recur, and in
    a table with a few natural repeats. Many copies of otherwise unique rows come from resampling
    or weighting, and one of them among the training rows would give the response away.
    """
    has_recurring_cells = cells <= 0.9 * rows or cells <= min(50, observations / 5)
    return has_recurring_cells or observations <= 1.25 * rows
