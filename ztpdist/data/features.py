"""The genes and other features of single-cell counts."""

from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from ztpdist.data.counts import Counts
from ztpdist.data.labels import Labels

GENES = "Gene Expression"


def only_genes(
    counts: Counts, labels: Labels, kinds: np.ndarray, keeps: Callable[[str], bool]
) -> Counts:
    """Antibody tags and guides are counted on other scales, and go unless `keeps` their kind."""
    present = np.unique(kinds).tolist()
    others = [kind for kind in present if kind != GENES and not keeps(kind)]
    if GENES not in present or not others:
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


def numbered_apart(names: Iterable[str]) -> np.ndarray:
    """With a number where a name repeats."""
    seen, found = Counter[str](), []
    for name in names:
        seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return np.array(found, object)
