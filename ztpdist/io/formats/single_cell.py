"""Genes and cells: 10x's side files, and AnnData."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from ztpdist.checks import check_choice
from ztpdist.data.chunked import loaded
from ztpdist.data.counts import Counts
from ztpdist.data.inputs import as_counts
from ztpdist.data.labels import Labels
from ztpdist.io.formats.text import open_text
from ztpdist.io.options import ReadOptions

_GENES = "Gene Expression"


def with_side_labels(counts: Counts, matrix: Path, options: ReadOptions) -> Counts:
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
    values = tuple(_distinct([row[:2][-1] for row in rows]) for rows in found)
    kinds = np.array([row[2] if len(row) > 2 else _GENES for row in found[0]])
    return _of_one_kind(counts, Labels(("gene", "cell"), values), kinds, options)


def h5ad(path: Path, options: ReadOptions) -> Counts:
    """X, or else the first layer that holds counts, since X is often normalised."""
    try:
        import anndata
    except ImportError:
        raise ValueError("reading it needs anndata: pip install 'ztpdist[anndata]'.") from None
    data = anndata.read_h5ad(path)
    layers = sorted(filter(None, data.layers), key=lambda name: "count" not in name.lower())
    found = {"X": (data.X, data.var), **{name: (data.layers[name], data.var) for name in layers}}
    found |= {} if data.raw is None else {"raw": (data.raw.X, data.raw.var)}
    found = {name: pair for name, pair in found.items() if pair[0] is not None}
    fault = "It is empty."
    for name in [check_choice("layer", options.name, found)] if options.name else found:
        matrix, genes = found[name]
        try:
            counts = loaded(as_counts(matrix))
        except ValueError as error:
            fault = f"In {name}: {error}"
            continue
        if len(found) > 1 and not options.name:
            note = f"The counts are those of {name}. --name picks one of {', '.join(found)}."
            counts = counts.but(notes=(note,))
        labels = Labels(("cell", "gene"), (_distinct(data.obs_names), _distinct(genes.index)))
        kinds = np.asarray(genes.get("feature_types", [_GENES] * len(genes)), str)
        return _of_one_kind(counts, labels, kinds, options)
    raise ValueError(f"it holds no counts. {fault}")


def _of_one_kind(counts: Counts, labels: Labels, kinds: np.ndarray, options: ReadOptions) -> Counts:
    """Antibody tags and guides are counted on other scales than genes."""
    present = np.unique(kinds).tolist()
    others = [kind for kind in present if kind != _GENES and not options.keeps(kind)]
    if _GENES not in present or not others:
        return counts.but(labels=labels)
    mode, keep = labels.modes.index("gene"), ~np.isin(kinds, others)
    counts = counts.take(keep[counts.coords[mode]])
    coords, values = counts.coords.copy(), list(labels.values)
    coords[mode], values[mode] = (np.cumsum(keep) - 1)[coords[mode]], values[mode][keep]
    note = f"{(~keep).sum():,} features of {', '.join(others)} were left out. --keep reads a kind."
    return counts.but(
        shape=tuple(map(len, values)),
        coords=coords,
        labels=Labels(labels.modes, tuple(values)),
        notes=(*counts.notes, note),
    )


def _distinct(given: list[str] | pd.Index) -> np.ndarray:
    """With a number where a name repeats."""
    names = pd.Series(list(given), dtype=object)
    repeat = names.groupby(names).cumcount()
    return names.where(repeat == 0, names + " (" + (repeat + 1).astype(str) + ")").to_numpy(object)
