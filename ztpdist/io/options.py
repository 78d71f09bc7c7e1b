"""How to read a file. Python, the command line and studies all take these same options."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain
from typing import Any

from ztpdist.checks import check_choice
from ztpdist.data.labels import words

DATE_UNITS = ("hour", "day", "week", "month", "year")


def split_unit(mode: str) -> tuple[str, str | None]:
    """'date:month' as ('date', 'month')."""
    column, colon, unit = mode.rpartition(":")
    return (column, unit.lower()) if colon and unit.lower() in DATE_UNITS else (mode, None)


def fold(name: str) -> str:
    """Letter case, and spaces for underscores, make no other name."""
    return re.sub(r"[\s_\ufeff]+", " ", name).strip(" #").casefold()


def _conditions(given: Mapping[str, object] | Sequence[str] | str) -> dict[str, tuple[str, ...]]:
    """A mapping, or texts such as `sex=F,M`."""
    if isinstance(given, Mapping):
        return {str(name): words([v] if isinstance(v, str) else v) for name, v in given.items()}
    found: dict[str, tuple[str, ...]] = {}
    for text in [given] if isinstance(given, str) else words(given):
        name, equals, values = text.partition("=")
        if not equals:
            raise ValueError(f"where takes a column and its values, as in sex=F,M, not {text!r}.")
        found[name.strip()] = found.get(name.strip(), ()) + words(values)
    return found


def _one_of(name: str, *choices: Any) -> Callable[[Any], Any]:
    named = {str(choice): choice for choice in choices}
    return lambda given: named[check_choice(name, str(given).strip().lower(), named)]


def _yes_or_no(given: object) -> bool:
    return _one_of("cumulative", "true", "false", "yes", "no")(given) in ("true", "yes")


def _option(about: str, convert: Callable[[Any], Any] = str, default: Any = None) -> Any:
    return field(default=default, metadata={"about": about, "convert": convert})


@dataclass(frozen=True)
class ReadOptions:
    """The options, and two things that are learnt in reading.

    Attributes:
        is_log: Whether a table with one mode turned out to have no column of counts.
        settled: The options that the file itself has shown, such as the order of its dates.
    """

    modes: tuple[str, ...] = _option(
        "the columns that label a cell, such as plot,species,date:month", words, ()
    )
    count: str | None = _option("the column of counts (default: each row is one event)")
    wide: str | None = _option("a name for the mode that a wide table's column headers label")
    exposure: str | None = _option("the column that multiplies each cell's rate")
    ignore: tuple[str, ...] = _option("columns that are neither modes nor counts", words, ())
    keep: tuple[str, ...] = _option(
        "columns or labels to read although they look like totals, ids or stray dates", words, ()
    )
    where: Mapping[str, tuple[str, ...]] | None = _option(
        "keep only the rows with one of these values, such as sex=F,M", _conditions
    )
    missing: tuple[str, ...] = _option("further spellings of 'not known', such as <5", words, ())
    absent: str | None = _option(
        "what a cell with no row is: zero or unknown (default: unknown if the table lists zeros)",
        _one_of("absent", "zero", "unknown"),
    )
    cumulative: bool | None = _option(
        "true if the values are running totals, false if they only look so", _yes_or_no
    )
    repeats: str | None = _option(
        "once or sum: how to count rows that repeat a cell and its count exactly",
        _one_of("repeats", "once", "sum"),
    )
    date_format: str | None = _option("how the dates are written, such as %y/%m/%d")
    date_order: str | None = _option(
        "dmy, mdy or ymd, where the dates do not show it",
        _one_of("date order", "dmy", "mdy", "ymd"),
    )
    weeks: str | None = _option(
        "iso or cdc: the calendar of weeks such as 2015-W01", _one_of("weeks", "iso", "cdc")
    )
    decimal: str | None = _option(
        "the decimal mark, where the numbers do not show it", _one_of("decimal", ".", ",")
    )
    encoding: str | None = _option("for text that is not UTF-8, UTF-16 or Windows-1252")
    index_base: int | None = _option(
        "0 or 1, where a tensor file does not show it", _one_of("index base", 0, 1)
    )
    matrix_order: str | None = _option(
        "rows or columns: how a Tensor Toolbox matrix lists its values",
        _one_of("matrix order", "rows", "columns"),
    )
    name: str | None = _option("the sheet, variable, layer or archived file, if there are several")
    is_log: bool = False
    settled: dict[str, object] = field(default_factory=dict, compare=False)

    @property
    def row_modes(self) -> list[str]:
        return [mode for mode in self.modes if mode != self.wide]

    @property
    def is_wide(self) -> bool:
        return self.wide is not None or (
            len(self.modes) <= 1 and self.count is None and not self.is_log
        )

    @property
    def columns(self) -> list[str]:
        """Those that a table's header must name."""
        modes = [split_unit(mode)[0] for mode in self.row_modes]
        return [*modes, *filter(None, (self.count, self.exposure))]

    @property
    def variable(self) -> str | None:
        """Which array of a file is meant."""
        return self.name or self.count

    def keeps(self, text: str) -> bool:
        """Whether the user asked for this column or label by name."""
        named = chain(self.keep, *(self.where or {}).values())
        return fold(text) in map(fold, named)

    def resolved(self) -> dict[str, object]:
        """The options that read a later file in the same way."""
        given = {name: getattr(self, name) for name in OPTIONS}
        return self.settled | {name: v for name, v in given.items() if v not in (None, ())}

    @classmethod
    def of(cls, **given: object) -> ReadOptions:
        """From values as users write them. None means the default."""
        converted = {
            name: OPTIONS[check_choice("option", name, OPTIONS)].metadata["convert"](value)
            for name, value in given.items()
            if value is not None
        }
        return cls(**converted)


OPTIONS = {option.name: option for option in fields(ReadOptions) if option.metadata}
