"""Estimators: counts in, an estimate out. Each module here adds its own to `METHODS`.

Listing them must stay quick, so they import the compiled engine only when they fit.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from ztpdist.checks import check_whole, suggest
from ztpdist.registry import Registry

if TYPE_CHECKING:
    from distributed import Client

    from ztpdist.data.chunked import ChunkedCounts
    from ztpdist.data.counts import Counts
    from ztpdist.data.guidance import TableSource
    from ztpdist.results.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Run:
    """What one call is given besides the counts and the estimator's options. See `fit`."""

    seed: int | None = 0
    init: object = None
    reference: Any = None
    known: TableSource | None = None
    covariates: TableSource | None = None
    threads: int | None = None
    client: Client | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        for name, least in (("seed", 0), ("threads", 1)):
            if (value := getattr(self, name)) is not None:
                check_whole(name, value, least)


class Size(NamedTuple):
    """A problem's shape, and about how many of its cells are known and how many positive."""

    shape: tuple[int, ...]
    known: float
    positive: float

    @property
    def cells(self) -> int:
        return math.prod(self.shape)


class Cost(NamedTuple):
    """For one core, usually within a factor of three. No result depends on it."""

    seconds: float
    bytes: float
    cells_held: float


def fixed() -> Any:
    """A field that says what an estimator is, and so is no option."""
    return field(metadata={"fixed": True})


@dataclass(frozen=True, kw_only=True)
class Estimator(ABC):
    """Its fields are its options, so a sweep can vary and hash them. They are checked when set."""

    name: str = fixed()
    title: str = fixed()

    needs_mask: ClassVar[bool] = False
    """Whether it must be told which zeros are false, by those cells being unknown."""
    from_study: ClassVar[tuple[str, ...]] = ("rank",)
    """The options that a study fills in from its own keys, unless the method's entry gives them."""

    @abstractmethod
    def fit(self, counts: Counts | ChunkedCounts, run: Run) -> Estimate: ...

    @property
    def options(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if not f.metadata.get("fixed")}

    def with_options(self, **options: Any) -> Self:
        for option in options.keys() - self.options.keys():
            advice = suggest(option, self.options) if self.options else "It takes none."
            raise ValueError(f"The method {self.name!r} has no option {option!r}. {advice}")
        return replace(self, **options)

    def check_shape(self, shape: tuple[int, ...]) -> None:  # noqa: B027
        """Raise if it cannot fit counts of this shape."""

    @property
    def spreads(self) -> bool:
        """Whether a fit can leave its cells on the workers of `Run.client`."""
        return False

    def cost(self, size: Size) -> Cost:
        return Cost(1e-3 + 2e-8 * size.cells, 40 * size.cells, size.cells)


METHODS: Registry[Estimator] = Registry("method", __name__)
