"""What a user tells the model along time, besides the counts."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ztpdist.tags import stored_as

if TYPE_CHECKING:
    import pandas as pd

type TableSource = pd.DataFrame | Sequence[Mapping[str, object]] | str | PathLike[str]


@stored_as("known_events")
class KnownEvents(NamedTuple):
    """A person's decisions, as arrays with an entry for each.

    Attributes:
        where: Its index in each mode that is not time, or -1 for all.
        start: Its first column of the timeline.
        stop: The one after its last.
        kind: Empty where the decision names none.
        has_action: False where only a probability decides it, which then spares positive counts.
    """

    where: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    kind: np.ndarray
    replace: np.ndarray
    has_action: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[KnownEvents]) -> KnownEvents:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@stored_as("guidance")
class Guidance(NamedTuple):
    """A fit keeps this, so that a check of newer counts goes on in the same way.

    Attributes:
        covariates: As `read_covariates` gives them.
        holidays: The code of a country or region.
        share: That of the cells which are lost one by one, if known. With 0 no fault is sought.
        closures: Whether to look for schedules.
    """

    covariates: pd.DataFrame | None = None
    holidays: str | None = None
    share: float | None = None
    closures: bool = True
    known: KnownEvents | None = None
