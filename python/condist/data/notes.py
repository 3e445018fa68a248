"""Says what the reader made of a table."""

from collections.abc import Collection, Sequence

from condist.data.clock import Clock
from condist.data.schema import Schema
from condist.data.training import TrainingTable


def notes_on(
    schema: Schema, table: TrainingTable, used: Collection[int] | None, clock: Clock | None
) -> tuple[str, ...]:
    """``used`` are the columns that the model asked for, if not all."""
    labels, notes = schema.labels, []
    if clock is not None:
        place = "the index" if clock.column is None else f"the column {labels[clock.column]!r}"
        cycles = [name for name, _ in clock.calendar.cycles]
        shown = f", which gives the {', the '.join(cycles)}" * bool(cycles)
        notes.append(f"The time of the rows is {place}{shown}.")
    kinds = enumerate(schema.kinds[: schema.width])
    dropped = [j for j, kind in kinds if kind == "unused" and (used is None or j in used)]
    if dropped and schema.missing != "ignore":
        notes.append(
            f"Left out, for being missing throughout or for identifying rows: "
            f"{listed([labels[j] for j in dropped])}."
        )
    if schema.gaps:
        notes.append(
            f"Missing numbers stand at the median, beside an indicator of being missing, in "
            f"{listed([labels[j] for j in schema.gaps])}."
        )
    notes += [
        f"In {labels[j]!r}, the {len(codes):,} labels that occur once share an indicator."
        for j, codes in schema.rare
    ]
    notes += [
        f"In {labels[j]!r}, labels that differ only by case are merged: {listed(spellings)}."
        for j, spellings in table.merged.items()
        if spellings and schema.kinds[j] != "unused"
    ]
    return tuple(notes)


def listed(names: Sequence[str]) -> str:
    """A few names in quotes, and the number of the others."""
    shown, others = names[:10], len(names[10:])
    return ", ".join(map(repr, shown)) + f" and {others:,} more" * bool(others)
