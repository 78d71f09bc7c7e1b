"""FROSTT and Tensor Toolbox text files."""

import itertools
import math
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from ztpdist.data.counts import Counts, check_shape, first_bad_count
from ztpdist.data.inputs import from_dense
from ztpdist.data.labels import Labels
from ztpdist.io.formats import FORMATS, Format
from ztpdist.io.formats.text import encoding_of, kind, open_text
from ztpdist.io.numerals import without_codes
from ztpdist.io.options import ReadOptions

_TYPES = ("sptensor", "tensor", "matrix", "ktensor")
_COMMENTS = ("#", "%")


def read(path: Path, options: ReadOptions) -> Counts | None:
    """None if this is some other kind of file."""
    with open_text(path, encoding_of(path, options.encoding)) as stream:
        lines = _Lines(stream)
        first = lines.next()
        if first[:1] and (type_ := first[0].lower()) in _TYPES and len(first) == 1:
            return _toolbox(type_, lines, options)
        if kind(path) != ".tns":
            return None
        stream.seek(0)
        return _cells(_Lines(stream), None, options)


def ktensor_text(weights: np.ndarray, factors: list[np.ndarray]) -> str:
    """What MATLAB's and pyttb's `import_data` read."""

    def line(values: np.ndarray | tuple | list) -> str:
        return " ".join(map(repr, np.asarray(values).tolist()))

    lines = [
        "ktensor",
        str(len(factors)),
        line([len(f) for f in factors]),
        str(len(weights)),
        line(weights),
    ]
    for factor in factors:
        lines += ["matrix", "2", line(factor.shape), *map(line, factor)]
    return "\n".join(lines) + "\n"


class _Lines:
    """A stream's lines that hold something, with their numbers for messages."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream, self._taken = stream, 0

    def next(self) -> list[str]:
        for line in iter(self._stream.readline, ""):
            if self._holds(line):
                self._taken += 1
                return line.split()
        return []

    def integers(self) -> list[int]:
        fields = self.next()
        if not fields or not all(field.isdigit() for field in fields):
            raise ValueError(f"line {self.number(-1):,}: expected sizes, not {' '.join(fields)!r}.")
        return list(map(int, fields))

    def rest(self) -> np.ndarray:
        start = self._stream.tell()
        if not any(map(self._holds, iter(self._stream.readline, ""))):
            raise ValueError("it holds no cells.")
        self._stream.seek(start)
        try:
            return np.loadtxt(self._stream, comments=_COMMENTS, ndmin=2)
        except ValueError as error:
            raise ValueError(
                f"its cells are not rows of numbers: {str(error).split(';')[0]}"
            ) from None

    def number(self, row: int) -> int:
        """The line number of a row of `rest`."""
        self._stream.seek(0)
        numbers = (n for n, line in enumerate(self._stream, 1) if self._holds(line))
        return next(itertools.islice(numbers, self._taken + row, None), 0)

    @staticmethod
    def _holds(line: str) -> bool:
        return bool(line.strip()) and not line.lstrip().startswith(_COMMENTS)


def _toolbox(type_: str, lines: _Lines, options: ReadOptions) -> Counts:
    if type_ == "ktensor":
        raise ValueError("it holds a ktensor, which is a fitted model and not counts.")
    order, shape = lines.integers(), check_shape(lines.integers())
    if order != [len(shape)]:
        raise ValueError(f"its header gives {order[0]} modes, but the shape {shape}.")
    if type_ == "sptensor":
        return _cells(lines, shape, options, lines.integers()[0])
    values = without_codes(lines.rest(), options)
    if values.size != math.prod(shape):
        raise ValueError(f"it has {values.size:,} values, but the shape {shape}.")
    listed_by = "columns" if type_ == "tensor" else options.matrix_order
    if listed_by is None and values.shape != shape:
        raise ValueError(
            "its values do not show their order. Give --matrix-order columns "
            "if MATLAB wrote it, or --matrix-order rows if pyttb did."
        )
    return from_dense(values.ravel().reshape(shape, order="F" if listed_by == "columns" else "C"))


def _cells(
    lines: _Lines, shape: tuple[int, ...] | None, options: ReadOptions, promised: int | None = None
) -> Counts:
    table, base = lines.rest(), options.index_base
    indices, values = table[:, :-1], without_codes(table[:, -1], options)
    if shape and (promised, len(shape)) != indices.shape:
        raise ValueError(
            f"its header promises {promised:,} cells of {len(shape)} indices, but it has "
            f"{len(indices):,} of {indices.shape[1]}."
        )
    if bad := first_bad_count(values):
        raise ValueError(
            f"line {lines.number(bad[0]):,}: the count {values[bad[0]]:g} is {bad[1]}."
        )
    if base is None:
        base = 0 if (indices == 0).any() else 1  # FROSTT's files start at 1 by definition.
        if shape and base and (indices < shape).all():
            raise ValueError(
                "no index is 0 or equals its mode's size, so they could start at either 0 or 1. "
                "Give --index-base 0 or --index-base 1."
            )
    indices = indices - base
    wrong = ~((indices >= 0) & (indices < (shape or np.inf)) & (indices == np.floor(indices))).all(
        axis=1
    )
    if wrong.any():
        raise ValueError(
            f"line {lines.number(wrong.argmax()):,}: an index is not a whole number within the "
            f"shape, counting from {base}. --index-base sets where they start."
        )
    sizes = shape or tuple((indices.max(axis=0) + 1).tolist())
    counts = Counts(sizes, indices.T.astype(np.int64), values)
    labels = Labels.default(counts.shape)
    return counts.but(
        labels=replace(labels, values=tuple(index + base for index in labels.values)),
        notes=(f"Indices start at {base}, and are kept as the labels.",),
    )


FORMATS.add("tensor_text", Format(read, (".tns", ".txt", ".dat", ".sptensor", ".ktensor", "")))
