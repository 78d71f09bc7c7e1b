"""AnnData's files of cells by genes."""

from pathlib import Path

from ztpdist.data.counts import Counts
from ztpdist.data.inputs import from_anndata
from ztpdist.io.formats import FORMATS, Format
from ztpdist.io.options import ReadOptions


def read(path: Path, options: ReadOptions) -> Counts:
    try:
        from anndata import read_h5ad
    except ImportError:
        raise ValueError("reading it needs anndata: pip install 'ztpdist[anndata]'.") from None
    return from_anndata(read_h5ad(path), options.name, options.keeps)


FORMATS.add("h5ad", Format(read, (".h5ad",)))
