"""A small table that reads well in a terminal and in a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, repr=False)
class Summary:
    """A titled table. ``summary[heading]`` is a column, and ``columns`` converts to a DataFrame.

    The first column holds the rows' labels.
    """

    title: str
    columns: Mapping[str, Sequence[Any] | NDArray[Any]]
    notes: Sequence[str] = ()

    def __getitem__(self, heading: str) -> NDArray[Any]:
        return np.asarray(self.columns[heading])

    def _cells(self) -> list[list[str]]:
        body = zip(*self.columns.values(), strict=True)
        return [list(self.columns), *([_format(value) for value in row] for row in body)]

    def __repr__(self) -> str:
        rows = self._cells()
        label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        header, *body = (
            "  ".join([label.ljust(label_width), *map(str.rjust, values, widths, strict=False)])
            for label, *values in rows
        )
        return "\n".join(
            [self.title, "", header, "-" * len(header), *body, "", *self.notes]
        ).rstrip()

    def _repr_html_(self) -> str:
        header, *body = self._cells()

        def row(tag: str, texts: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

        # The classes stop notebooks from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>'
            f"<caption>{escape(self.title)}</caption><thead>{row('th', header)}</thead>"
            f"<tbody>{''.join(row('td', texts) for texts in body)}</tbody></table>"
            f"{''.join(f'<p>{escape(note)}</p>' for note in self.notes)}</div>"
        )


def _format(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)
