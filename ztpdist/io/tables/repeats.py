"""Rows that were loaded twice."""

import numpy as np
import pandas as pd

from ztpdist.io.formats.sheets import ROWS_A_FILE
from ztpdist.io.options import ReadOptions
from ztpdist.io.tables import columns

_SAMPLE = 100_000
_RUN = 5  # So many repeats in a row are a block that was pasted again.


def find(
    frame: pd.DataFrame,
    at_modes: list[int],
    at_others: list[int],
    values: np.ndarray,
    options: ReadOptions,
) -> np.ndarray:
    """True for each row that repeats an earlier one, unless such rows are to be summed.

    Among many rows for one cell, such as sightings, some are equal by chance. Those are summed.
    """
    none = np.zeros(len(frame), bool)
    if options.repeats == "sum" or not (options.repeats or values.size):
        return none
    if not options.repeats and len(frame) > 2 * _SAMPLE:  # First all the rows of some cells.
        some = columns.hashed(frame, at_modes, "u2") <= 2**16 * _SAMPLE // len(frame)
        if _repeats(frame[some], at_modes, at_others, values[some], options)[1]:
            return none
    repeats, is_chance = _repeats(frame, at_modes, at_others, values, options)
    return none if is_chance and not options.repeats else repeats


def are_whole_labels(frame: pd.DataFrame, at_modes: list[int], repeats: np.ndarray) -> bool:
    """Whether a few labels have each of their rows twice, as a city that is its own region does."""
    for at in at_modes:
        shares = pd.Series(repeats).groupby(frame[at].to_numpy()).mean()
        if shares.isin([0, 0.5]).all() and shares.mean() < 0.25:
            return True
    return False


def _repeats(
    frame: pd.DataFrame,
    at_modes: list[int],
    at_others: list[int],
    values: np.ndarray,
    options: ReadOptions,
) -> tuple[np.ndarray, bool]:
    """The rows that repeat another, and whether chance explains them."""

    def again(*keys: np.ndarray) -> np.ndarray:
        return pd.DataFrame(dict(enumerate(keys))).duplicated().to_numpy()

    files = frame.index.to_numpy() // ROWS_A_FILE
    cell = [
        _label_codes(frame[at], options) if files.any() else columns.codes(frame[at])
        for at in at_modes
    ]
    if not (shared := again(*cell)).any():
        return shared, True
    count = pd.util.hash_pandas_object(pd.DataFrame(values).assign(any=0), index=False).to_numpy()
    sizes, others = np.nansum(values, axis=1), [columns.codes(frame[at]) for at in at_others]
    same, counted = again(*cell, count), sizes > 0
    # If rows for one cell always have one count, what else they differ in is how they were loaded.
    if same[counted].sum() > 0.9 * shared[counted].sum() and len(np.unique(values[same])) > 2:
        others = []
    repeats, shared = again(*cell, *others, count), again(*cell, *others)
    if (clash := shared & ~repeats & ~again(*cell, *others, files)).any():
        raise ValueError(
            f"row {frame.index[clash.argmax()]:,} is for the same cell as a row of an earlier "
            "file, with other counts. Give --repeats sum to add them, or add file to --modes."
        )
    in_a_row = np.convolve(repeats[counted], np.ones(_RUN)).max() if counted.any() else 0
    is_chance = 2 * repeats[counted].sum() < max(shared[counted].sum(), 1) and in_a_row < _RUN
    return repeats, bool(is_chance)


def _label_codes(column: pd.Series, options: ReadOptions) -> np.ndarray:
    """Files may write one date or number in different ways."""
    try:
        return (
            columns.codes(column)
            if column.dtype.kind == "M"
            else columns.labels(column, "", options)[0]
        )
    except ValueError:
        return columns.codes(column)
