"""Parquet files, and folders of them, which may be partitioned."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ztpdist.io.formats import FORMATS, Format
from ztpdist.io.formats.sheets import Sheet, without_periods
from ztpdist.io.options import ReadOptions


def read(path: Path, options: ReadOptions) -> Sheet:
    from pyarrow import dataset

    pa.array(pd.array([], "period[D]"))  # Until pandas has met one, Arrow reads periods as numbers.
    data = dataset.dataset(path, format="parquet", partitioning="hive")
    names = [name for name in data.schema.names if not name.startswith("__index_level_")]

    def load(needed: Sequence[int], rows: int | None = None) -> pd.DataFrame:
        chosen = [names[at] for at in needed]
        table = data.head(rows, columns=chosen) if rows else data.to_table(chosen)
        frame = table.to_pandas(ignore_metadata=True).set_axis(list(needed), axis=1)
        return without_periods(frame.set_axis(frame.index + 1))

    return Sheet([name.strip() for name in names], load)


FORMATS.add("parquet", Format(read, (".parquet", ".pq"), ("*.parquet", "*=*"), is_table=True))
