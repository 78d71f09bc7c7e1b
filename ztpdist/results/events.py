"""What the model decided about stretches of a record."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ztpdist.tags import stored_as


@stored_as("events")
class Events(NamedTuple):
    """Arrays with an entry for each event.

    Attributes:
        where: Its index in each mode that is not time, or -1 for all.
        start: Its first column of the timeline.
        stop: The one after its last.
        probability: That the record there is wrong.
        replace: Whether the totals use the expected counts, and not the recorded ones.
        undecided: Whether the data cannot tell, so that the intervals hold both readings.
        open: Whether its series has no sound count before it, or none after.
        stated: Whether a person decided it.
    """

    where: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    kind: np.ndarray
    probability: np.ndarray
    replace: np.ndarray
    undecided: np.ndarray
    open: np.ndarray
    stated: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Events]) -> Events:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))
