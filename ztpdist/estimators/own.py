"""A user's function as an estimator."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from ztpdist.checks import MAX_RANK, check_whole
from ztpdist.data.chunked import ChunkedCounts, loaded
from ztpdist.data.counts import Counts
from ztpdist.estimators import Cost, Estimator, Run, Size, fixed
from ztpdist.model.cp import CPModel
from ztpdist.model.returned import as_model, is_model, part_of
from ztpdist.plugins import Options, Plugin, PluginLoader, Reference
from ztpdist.results.estimate import Estimate
from ztpdist.results.serializer import encode
from ztpdist.tags import stored_as

UNKNOWN = "unknown"
"""The status of a fit that does not say how it ended."""

_LONGEST_STATUS = 60


class EstimatorFunction(Plugin):
    kind = "estimator"
    offered = ("counts", "rank", "mask", "exposure", "rng")


class NotStored(LookupError):
    """Something that an estimator returned is lost to its stored fit. Only fitting again has it."""


@dataclass(frozen=True)
class _Original:
    """What the function returned. It may hold anything, so copies of the fit share it."""

    result: object

    def __deepcopy__(self, memo: object) -> Self:
        return self


@stored_as("own_fit")
@dataclass(frozen=True, eq=False, kw_only=True)
class OwnFit(Estimate):
    """The rates of a user's estimator, with all else that it returned as attributes.

    Attributes:
        extras: What it returned besides the rates, by name, as far as that can be stored.
        unstored: The names of the rest, such as methods, which only a fresh fit has.
    """

    status: str  # type: ignore[assignment]
    extras: dict[str, object] = field(default_factory=dict)
    unstored: tuple[str, ...] = ()
    _original: _Original | None = field(default=None, init=False)

    @classmethod
    def of(cls, result: object, counts: Counts, cells_used: int) -> OwnFit:
        """An error's message completes the sentence "It returned ..."."""
        ours = result if isinstance(result, Estimate) else None  # It may itself have called `fit`.
        plain = all(part_of(ours, name) is None for name in ("structural", "pair_levels"))
        factored = ours and isinstance(ours.model, CPModel) and plain
        model = as_model(ours.model if ours and factored else result, counts.shape)
        if is_model(result):
            result = {}
        listed = result if isinstance(result, Mapping) else dir(result)
        names = [n for n in listed if isinstance(n, str) and n[:1] != "_" and n != "rates"]
        extras = {} if ours else _storable(result, names)  # Our properties may be slow.
        status, iterations = part_of(result, "status"), part_of(result, "iterations")
        if "weights" not in names:
            extras.pop("factors", None)  # The model has them as they were.
        fit = cls(
            model=model,
            status=UNKNOWN if status is None else " ".join(str(status).split())[:_LONGEST_STATUS],
            iterations=int(iterations) if isinstance(iterations, Integral) else 0,
            cells_used=cells_used,
            labels=counts.labels,
            extras=extras,
            unstored=tuple(n for n in names if n not in extras and not hasattr(cls, n)),
        )
        object.__setattr__(fit, "_original", _Original(result))
        return fit

    @property
    def factors(self) -> object:
        """As they were returned, with the weights of a library's tensor in the first."""
        held = list(self.model.factors) if isinstance(self.model, CPModel) else None
        return self.extras.get("factors", held)

    @property
    def rank(self) -> int:
        said = self.extras.get("rank")
        return int(said) if isinstance(said, Integral) else self.model.rank

    @property
    def converged(self) -> bool:
        said = self.extras.get("converged")
        return bool(said) if isinstance(said, bool | np.bool) else super().converged

    @property
    def numbers(self) -> dict[str, float]:
        """The extras that are single numbers."""
        items = (
            (name, np.asarray(v)[()] if hasattr(v, "ndim") else v)
            for name, v in self.extras.items()
        )
        return {
            name: float(v)
            for name, v in items
            if isinstance(v, Real | np.bool) and name != "status"
        }

    def __getattr__(self, name: str) -> object:
        if name in vars(self).get("extras", ()):
            return self.extras[name]
        if name not in vars(self).get("unstored", ()):
            raise AttributeError(f"The estimator returned no {name!r}")
        if self._original is None:
            raise NotStored(f"The estimator's {name!r} is of a kind that a study cannot store.")
        return part_of(self._original.result, name)

    def __repr__(self) -> str:
        return f"<OwnFit shape {self.shape}{''.join(f', {name}' for name in self.extras)}>"


def _storable(result: object, names: list[str]) -> dict[str, object]:
    found = {}
    for name in names:
        with suppress(Exception):  # A property may raise. A metric that reads it will say so.
            value = part_of(result, name)
            if hasattr(value, "__array__") and not type(value).__module__.startswith("pandas"):
                value = np.asarray(value)
            encode(value)
            found[name] = value
    return found


@dataclass(frozen=True, kw_only=True)
class Own(Estimator):
    """Its options are the function's. `counts` are floats, and NaN where they are unknown, unless
    the function asks for `mask`: then they are 0 wherever that is False."""

    part: EstimatorFunction = fixed()  # noqa: RUF009
    rank: int | None = None

    @classmethod
    def find(cls, reference: Reference, options: Options, loader: PluginLoader) -> Own:
        use, others = reference.use, {n: value for n, value in options.items() if n != "rank"}
        part = EstimatorFunction.find(reference, others, loader)
        return cls(name=use, title=use, part=part).with_options(**options)

    @property
    def needs_mask(self) -> bool:  # type: ignore[override]
        return "mask" in self.part.asked

    @property
    def from_study(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("rank",) if "rank" in self.part.asked else ()

    @property
    def options(self) -> Options:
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
        with self.part.reading_result():
            return OwnFit.of(result, data, int(known.sum()))
