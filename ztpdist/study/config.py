"""The schema of a study file, and its messages for mistakes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)

from ztpdist.checks import MAX_RANK
from ztpdist.data.files.options import OPTIONS, ReadOptions
from ztpdist.engine.stopping import Stopping
from ztpdist.estimators import METHODS
from ztpdist.model.generators import GENERATORS
from ztpdist.model.samplings import SAMPLINGS
from ztpdist.study.cluster_config import ClusterConfig
from ztpdist.study.fields import (
    Natural,
    Number,
    Section,
    Sweep,
    Whole,
    choice,
    distinct,
    matching,
    no_boolean,
)
from ztpdist.study.study_file import overlaid, read_study_file


def _as_shapes(value: Any) -> Any:
    nested = isinstance(value, list | tuple) and any(isinstance(v, list | tuple) for v in value)
    if not all(isinstance(v, list | tuple) and len(v) > 1 for v in (value if nested else [value])):
        raise ValueError("A shape is a list of two or more sizes.")
    return value if nested else [value]


def _as_delta(value: Any) -> Any:
    if value in ("auto", "noise", "theorem"):
        return value
    if isinstance(value, int | float) and 0 <= no_boolean(value) < float("inf"):
        return float(value)
    raise ValueError(f"Expected auto, noise, theorem or a number from 0 up, not {value!r}.")


def _as_data(value: Any) -> Any:
    return {"file": value} if isinstance(value, str) else value


Rank = Annotated[Whole, Field(le=MAX_RANK)]
Methods = Sweep[Annotated[str, choice("method", METHODS)]]
Name = Annotated[
    str,
    matching(
        r"[^\W_][\w.-]{0,59}(?<!\.)",
        "a safe file name: use up to 60 letters, digits, '_', '-' and '.', from a letter or digit",
    ),
]


class Solver(Section):
    ftol: Annotated[Number, Field(lt=1)] = Stopping.ftol
    gtol: Annotated[Number, Field(lt=1)] = Stopping.gtol
    max_iterations: Whole = Stopping.max_iterations
    restarts: Whole | None = None
    bounded: bool = False
    delta: Annotated[float | str, BeforeValidator(_as_delta)] = "auto"


class _File(Section):
    file: str

    @model_validator(mode="before")
    @classmethod
    def _as_the_reader_takes_them(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        options = {name: value for name, value in given.items() if name in OPTIONS}
        try:
            converted = ReadOptions.of(**options)
        except TypeError:
            raise ValueError(f"These are not options of read_counts: {options}.") from None
        return {**given, **{n: getattr(converted, n) for n, v in options.items() if v is not None}}


_READ_OPTIONS: dict[str, Any] = dict.fromkeys(OPTIONS, (Any, None))
Data = create_model("Data", __base__=_File, __module__=__name__, **_READ_OPTIONS)
"""A file, with the options of `read_counts`."""


class Experiment(Section):
    data: Annotated[Data, BeforeValidator(_as_data)] | None = None  # type: ignore[valid-type]
    generator: Sweep[Annotated[str, choice("generator", GENERATORS)]] = ("uniform",)
    shape: (
        Annotated[
            tuple[tuple[Whole, ...], ...], BeforeValidator(_as_shapes), AfterValidator(distinct)
        ]
        | None
    ) = None
    size: Sweep[Whole] | None = None
    order: Sweep[Annotated[Whole, Field(ge=2, le=32)]] = (3,)
    rank: Sweep[Rank] = (5,)
    fit_rank: Sweep[Rank] | None = None
    beta: Sweep[Number] = (1.0,)
    alpha: Sweep[Number] = (2.5,)
    sampling: Sweep[Annotated[str, choice("sampling", SAMPLINGS)]] = ("exact",)
    fraction: Sweep[Annotated[Number, Field(gt=0, le=1)]]
    methods: Methods | None = None
    replicates: Whole | None = None
    solver: Solver | None = None

    @model_validator(mode="after")
    def _one_way_to_a_shape(self) -> Experiment:
        if self.data is not None:
            simulated = {"generator", "shape", "size", "order", "beta", "alpha"}
            if stray := sorted(self.model_fields_set & simulated):
                raise ValueError(f"{stray[0]} does not apply to an experiment on a data file.")
            if {"rank", "fit_rank"} <= self.model_fields_set:
                raise ValueError("Data has no true rank. Give fit_rank alone.")
            if 1 in self.fraction:
                raise ValueError(
                    "Data is scored on the cells set to zero, so fractions must be below 1."
                )
        elif self.shape is None and self.size is None:
            raise ValueError("Give a size, a shape or a data file.")
        if self.shape is not None and self.model_fields_set & {"size", "order"}:
            raise ValueError("shape takes the place of size and order. Give one or the other.")
        return self


class Config(Section):
    output: Annotated[str, matching(r"[^{}\n]+", "a folder name without braces")] = "results"
    seed: Natural = 0
    replicates: Whole = 10
    methods: Methods = ("poisson", "oracle", "ztp")
    solver: Solver = Field(default_factory=lambda: Solver())
    experiments: Annotated[dict[Name, Experiment], Field(min_length=1)]
    cluster: ClusterConfig = Field(default_factory=lambda: ClusterConfig())

    @field_validator("experiments")
    @classmethod
    def _names_make_distinct_files(cls, experiments: dict[str, Any]) -> dict[str, Any]:
        seen: dict[str, str] = {}
        for name in experiments:
            if (other := seen.setdefault(name.casefold(), name)) != name:
                raise ValueError(f"{other!r} and {name!r} are one file name on many systems.")
        return experiments

    def solver_for(self, experiment: Experiment) -> Solver:
        own = experiment.solver.model_dump(exclude_unset=True) if experiment.solver else {}
        return self.solver.model_copy(update=own)

    def to_json(self) -> str:
        """Only what the user gave, so that it validates again as it did."""
        return self.model_dump_json(exclude_unset=True)


def load_config(paths: Sequence[str | Path], overrides: Mapping[str, Any] | None = None) -> Config:
    """Later files, and then `overrides`, change what earlier ones set."""
    merged: dict[str, Any] = {}
    for layer in (*map(read_study_file, paths), overrides or {}):
        merged = overlaid(merged, layer)
    try:
        return Config.model_validate(merged)
    except ValidationError as error:
        source = ", ".join(map(str, paths)) or "config"
        raise ValueError(f"{source}: {_describe(error.errors()[0])}") from None


def _describe(error: Any) -> str:
    key = ".".join(str(part) for part in error["loc"] if isinstance(part, str) and part != "[key]")
    if error["type"] == "missing":
        return f"{key} is missing."
    if error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    else:
        message = f"{error['msg'].replace('Input should', 'It must')}, but is {error['input']!r}."
    return f"{key}: {message}" if key else message
