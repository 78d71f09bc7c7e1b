"""A non-negative CP model under a stated likelihood: by maximum likelihood, or with a prior.

    minimise  -sum over the cells used of log P(count | rate)  +  penalty(factors)

`poisson`, `oracle` and `ztp` have no penalty, and are those of López, Dunlavy and Lehoucq.
"""

import math
from typing import TYPE_CHECKING

from ztpdist.estimators import METHODS, Cost, Run, Size
from ztpdist.estimators.cp.options import CPOptions
from ztpdist.model.likelihoods import LIKELIHOODS, POISSON

if TYPE_CHECKING:
    from ztpdist.data.chunked import ChunkedCounts
    from ztpdist.data.counts import Counts
    from ztpdist.results.fit import Fit


class LowRank(CPOptions):
    """Its options are those of `CPOptions`."""

    def fit(self, counts: Counts | ChunkedCounts, run: Run) -> Fit:
        from ztpdist.estimators.cp.fitting import fit_low_rank

        return fit_low_rank(self, counts, run)

    def cost(self, size: Size) -> Cost:
        skips_zeros = self.likelihoods[0].threshold or self.likelihoods == (POISSON,)
        held = size.positive if skips_zeros and not self.needs_mask else size.known
        rank = self.rank or 5
        variables = rank * sum(size.shape)
        visited = min(6 * held, size.cells) * (1 if self.likelihoods == (POISSON,) else 1.5)
        evaluation = 1e-4 + 3e-8 * variables + 3.5e-10 * visited * max(1, rank / 8)
        evaluations = 12 if rank == 1 else 300 if size.positive < 10 * variables else 130
        searched = 18 * math.sqrt(len(self.likelihoods)) if self.searches else 1
        fits = searched * (self.restarts or 1)
        return Cost(
            1e-3 + 2e-8 * size.cells + fits * evaluations * evaluation,
            (40 if self.spreads else 150) * held + 500 * (self.rank or 10) * sum(size.shape),
            held,
        )


class Oracle(LowRank):
    needs_mask = True


METHODS.add("oracle", Oracle(name="oracle", title="Oracle", among=(POISSON,)))
for _name, _likelihood in LIKELIHOODS.items():
    _title = "Poisson" if _likelihood == POISSON else _name.upper()
    METHODS.add(_name, LowRank(name=_name, title=_title, among=(_likelihood,)))
