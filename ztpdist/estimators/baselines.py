"""What any estimator should beat. Both are told which zeros are false."""

import numpy as np

from ztpdist.data.chunked import ChunkedCounts, loaded
from ztpdist.data.counts import Counts
from ztpdist.engine.stopping import Status
from ztpdist.estimators import METHODS, Estimator, Run
from ztpdist.estimators.low_rank import Oracle
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import POISSON
from ztpdist.results.estimate import Estimate


class RankOne(Oracle):
    from_study = tuple(option for option in Oracle.from_study if option != "rank")


class Constant(Estimator):
    """The mean rate of the known cells, everywhere."""

    needs_mask = True
    from_study = ()

    def fit(self, counts: Counts | ChunkedCounts, run: Run) -> Estimate:
        known = loaded(counts).with_rest_listed()
        cells = len(known.values)
        if not cells:
            raise ValueError("There is no usable cell: all are unknown or masked.")
        rate = known.total / (cells if known.exposure is None else known.exposure.sum())
        factors = tuple(np.full((size, 1), rate ** (1 / len(known.shape))) for size in known.shape)
        return Estimate(
            model=CPModel(factors),
            status=Status.CONVERGED,
            iterations=0,
            cells_used=cells,
            labels=known.labels,
        )


METHODS.add("rank_one", RankOne(name="rank_one", title="Rank one", among=(POISSON,), rank=1))
METHODS.add("constant", Constant(name="constant", title="Constant"))
