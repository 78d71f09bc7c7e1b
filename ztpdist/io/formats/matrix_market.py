"""Matrix Market files, and 10x folders, whose side files label the genes and the cells."""

from pathlib import Path

import numpy as np

from ztpdist.data.counts import Counts
from ztpdist.data.features import GENES, numbered_apart, only_genes
from ztpdist.data.labels import Labels
from ztpdist.io.formats import FORMATS, Format
from ztpdist.io.formats.arrays import choose, counts_of
from ztpdist.io.formats.text import kind, open_bytes, open_text
from ztpdist.io.options import ReadOptions


def read(path: Path, options: ReadOptions) -> Counts | None:
    from scipy.io import mmread

    if path.is_dir():
        found = {file.name: file for file in sorted(path.glob("*.mtx*")) if kind(file) == ".mtx"}
        if not found:
            return None
        path = choose(found, options.variable if len(found) > 1 else None)
    with open_bytes(path) as stream:
        return _with_side_labels(counts_of(mmread(stream, spmatrix=False), options), path, options)


def _with_side_labels(counts: Counts, matrix: Path, options: ReadOptions) -> Counts:
    """A 10x file has an id, a symbol and a kind of feature. The symbols are the labels."""
    prefix = matrix.name.removesuffix(".gz").removesuffix("matrix.mtx")
    found: list[list[list[str]]] = []
    for names in (("features", "genes"), ("barcodes",)):
        paths = (matrix.with_name(f"{prefix}{n}.tsv{end}") for n in names for end in ("", ".gz"))
        if (path := next((path for path in paths if path.exists()), None)) is None:
            return counts
        with open_text(path, "utf-8-sig") as stream:
            rows = [line.strip().split("\t") for line in stream if line.strip()]
        if len(rows) != (size := counts.shape[len(found)]):
            raise ValueError(
                f"{path.name} has {len(rows):,} labels, but the matrix needs {size:,}."
            )
        found.append(rows)
    values = tuple(numbered_apart(row[:2][-1] for row in rows) for rows in found)
    kinds = np.array([row[2] if len(row) > 2 else GENES for row in found[0]])
    return only_genes(counts, Labels(("gene", "cell"), values), kinds, options.keeps)


FORMATS.add("matrix_market", Format(read, (".mtx",), ("*.mtx*",)))
