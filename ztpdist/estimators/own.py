"""A user's function as an estimator."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from ztpdist.checks import MAX_RANK, check_whole
from ztpdist.data.chunked import ChunkedCounts, loaded
from ztpdist.data.counts import Counts
from ztpdist.engine.stopping import Status
from ztpdist.estimators import Cost, Estimator, Run, Size, fixed
from ztpdist.model.cp import CPModel
from ztpdist.model.returned import as_model
from ztpdist.plugins import Plugin, PluginLoader
from ztpdist.results.estimate import Estimate
from ztpdist.tags import stored_as


class EstimatorFunction(Plugin):
    kind = "estimator"
    offered = ("counts", "rank", "mask", "exposure", "rng")


@stored_as("own_fit")
@dataclass(frozen=True, eq=False, kw_only=True)
class OwnFit(Estimate):
    @property
    def factors(self) -> list[np.ndarray] | None:
        """As they were returned, with any weights in the first. None for dense rates."""
        return list(self.model.factors) if isinstance(self.model, CPModel) else None

    def __repr__(self) -> str:
        return f"<OwnFit shape {self.shape}>"


@dataclass(frozen=True, kw_only=True)
class Own(Estimator):
    """Its options are the function's. `counts` are floats, and NaN where they are unknown, unless
    the function asks for `mask`: then they are 0 wherever that is False."""

    part: EstimatorFunction = fixed()  # noqa: RUF009
    rank: int | None = None

    @classmethod
    def find(cls, use: str, options: dict[str, Any], loader: PluginLoader) -> Own:
        part = EstimatorFunction.find(
            use, {n: v for n, v in options.items() if n != "rank"}, loader
        )
        return cls(name=use, title=use, part=part).with_options(**options)

    @property
    def needs_mask(self) -> bool:  # type: ignore[override]
        return "mask" in self.part.asked

    @property
    def from_study(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("rank",) if "rank" in self.part.asked else ()

    @property
    def options(self) -> dict[str, Any]:
        return dict.fromkeys(self.from_study, self.rank) | self.part.options

    def with_options(self, **options: Any) -> Self:
        rank = options.pop("rank", self.rank)
        if rank is not None and "rank" not in self.part.asked:
            raise ValueError(f"{self.part.title} does not ask for a rank.")
        rank = None if rank is None else check_whole("rank", rank, 1, MAX_RANK)
        return replace(self, part=self.part.with_options(self.part.options | options), rank=rank)

    def cost(self, size: Size) -> Cost:
        """A guess: some hundred passes of NumPy over a dense tensor."""
        return Cost(0.01 + 2e-6 * size.cells, 100 * size.cells, size.cells)

    def fit(self, counts: Counts | ChunkedCounts, run: Run) -> OwnFit:
        data = loaded(counts)
        dense = data.to_numpy()
        known = ~np.isnan(dense)
        offer = SimpleNamespace(
            counts=np.nan_to_num(dense, copy=False) if self.needs_mask else dense,
            mask=known,
            exposure=np.broadcast_to(np.nan_to_num(data.dense_exposure(), nan=1), data.shape),
        )
        if self.rank is not None:
            offer.rank = self.rank
        result = self.part.call(offer, run.seed or 0)
        ours = isinstance(result, Estimate)  # The function may itself call `fit`.
        keeps_factors = ours and getattr(result, "structural", None) is None
        with self.part.reading_result():
            factored = keeps_factors and isinstance(result.model, CPModel)
            model = as_model(result.model if factored else result, data.shape)
        return OwnFit(
            model=model,
            status=result.status if ours else Status.CONVERGED,
            iterations=result.iterations if ours else 0,
            cells_used=int(known.sum()),
            labels=data.labels,
        )
