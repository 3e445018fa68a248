"""A small table that reads well in a terminal and in a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: No approximation holds so far in a tail, and none shows that a chance is 0.
_LEAST_P = 1e-16


@dataclass(frozen=True, repr=False)
class Summary:
    """A titled table. ``summary[heading]`` is a column, and ``columns`` converts to a DataFrame.

    The first column holds the rows' labels.
    """

    title: str
    columns: Mapping[str, Sequence[Any] | NDArray[Any]]
    notes: Sequence[str] = ()
    #: The printed headings that differ from the keys of ``columns``. Either finds the column.
    headings: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def stacked(cls, heading: str, tables: Mapping[Any, Summary]) -> Summary:
        """Tables of one kind, with a second column that says from which each row comes."""
        first, items = next(iter(tables.values())), tables.items()
        label = next(iter(first.columns))
        columns = {name: [v for _, t in items for v in t.columns[name]] for name in first.columns}
        keys = [key for key, table in items for _ in table.columns[label]]
        notes = [f"{key}: {note}" for key, table in items for note in table.notes]
        return replace(first, columns={label: (), heading: keys} | columns, notes=notes)

    def __getitem__(self, heading: str) -> NDArray[Any]:
        keys = {shown: key for key, shown in self.headings.items()}
        return np.asarray(self.columns[keys.get(heading, heading)])

    def _cells(self) -> list[list[str]]:
        texts = ([_format(value, name) for value in own] for name, own in self.columns.items())
        header = [self.headings.get(name, name) for name in self.columns]
        return [header, *map(list, zip(*texts, strict=True))]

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


def _format(value: object, heading: str) -> str:
    if not isinstance(value, float | np.floating):
        return str(value)
    return format_p(float(value)) if heading == "p" else f"{value:.4g}"


def format_p(p: float) -> str:
    return f"<{_LEAST_P:g}" if p < _LEAST_P else f"{p:.4g}"
