"""The schema of a study file, and its messages for mistakes."""

import glob
import json
import math
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from ztpdist.checks import MAX_RANK
from ztpdist.cluster.config import ClusterConfig
from ztpdist.engine.stopping import Stopping
from ztpdist.io.options import OPTIONS, ReadOptions
from ztpdist.model.generators import DEFAULTS
from ztpdist.schema import (
    Natural,
    Number,
    OneOrMore,
    Section,
    Whole,
    as_list,
    distinct,
    matching,
    no_boolean,
)
from ztpdist.study.config.specs import FunctionSpec, FunctionSpecs, specs
from ztpdist.study.config.study_file import (
    REPLAY_FILE,
    STATE_FOLDER,
    Keys,
    overlaid,
    read_study_file,
)

_BETWEEN_CHECKS = 1.25  # A setting then gets an eighth more draws than it needs, on average.


def _as_shapes(value: object) -> object:
    nested = isinstance(value, list | tuple) and any(isinstance(v, list | tuple) for v in value)
    shapes = as_list(value) if nested else [value]
    if not all(isinstance(shape, list | tuple) and len(shape) > 1 for shape in shapes):
        raise ValueError("A shape is a list of two or more sizes.")
    return shapes


def _as_delta(value: object) -> object:
    if value in ("auto", "noise", "theorem"):
        return value
    if isinstance(value, int | float) and 0 <= no_boolean(value) < float("inf"):
        return float(value)
    raise ValueError(f"Expected auto, noise, theorem or a number from 0 up, not {value!r}.")


def _as_data(value: object) -> object:
    if isinstance(value, list):
        return {"file": [*map(str, value)]}
    return {"file": str(value)} if isinstance(value, str | Path) else value


Rank = Annotated[Whole, Field(le=MAX_RANK)]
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


class Precision(Section):
    """Draws until the Monte Carlo error of each method's `metric` is this share of its mean."""

    precision: Annotated[Number, Field(gt=0, lt=1)]
    at_most: Annotated[Whole, Field(ge=2)] = 500
    at_least: Annotated[Whole, Field(ge=2)] = 10
    metric: str = "relative_error"

    @model_validator(mode="after")
    def _in_order(self) -> Precision:
        if "at_least" in self.model_fields_set and self.at_least > self.at_most:
            raise ValueError(f"at_least ({self.at_least}) is above at_most ({self.at_most}).")
        return self

    @property
    def checks(self) -> list[int]:
        """The numbers of draws at which it may stop. All workers wait for each, so they are few."""
        counts = [self.at_least]
        while counts[-1] < self.at_most:
            counts.append(math.ceil(counts[-1] * _BETWEEN_CHECKS))
        return [*counts[:-1], self.at_most]


Draws = Annotated[
    Annotated[Whole, Tag("[number]")] | Annotated[Precision, Tag("[rule]")],
    Discriminator(lambda value: "[rule]" if isinstance(value, Mapping | Precision) else "[number]"),
]


class _File(Section):
    file: str | Annotated[list[str], Field(min_length=1)]

    @model_validator(mode="before")
    @classmethod
    def _as_the_reader_takes_them(cls, given: object) -> object:
        if not isinstance(given, Mapping):
            return given
        options = {name: value for name, value in given.items() if name in OPTIONS}
        try:
            converted = ReadOptions.of(**options)
        except TypeError:
            raise ValueError(f"These are not options of read_counts: {options}.") from None
        return {**given, **{n: getattr(converted, n) for n, v in options.items() if v is not None}}


_READ_OPTIONS: Keys = dict.fromkeys(OPTIONS, (Any, None))
Data = create_model("Data", __base__=_File, __module__=__name__, **_READ_OPTIONS)
"""A file, with the options of `read_counts`."""


_OF_SIMULATIONS = {"generator", "noise", "shape", "size", "order", "beta", "alpha", "draws"}
Metrics = Annotated[tuple[FunctionSpec, ...], BeforeValidator(as_list)]


class Experiment(Section):
    data: Annotated[Data, BeforeValidator(_as_data)] | None = None  # type: ignore[valid-type]
    generator: FunctionSpecs = Field(default_factory=lambda: specs("uniform"))
    shape: (
        Annotated[
            tuple[tuple[Whole, ...], ...], BeforeValidator(_as_shapes), AfterValidator(distinct)
        ]
        | None
    ) = None
    size: OneOrMore[Whole] | None = None
    order: OneOrMore[Annotated[Whole, Field(ge=2, le=32)]] = (3,)
    rank: OneOrMore[Rank] = (int(DEFAULTS["rank"]),)
    fit_rank: OneOrMore[Rank] | None = None
    beta: OneOrMore[Number] = (DEFAULTS["beta"],)
    alpha: OneOrMore[Number] = (DEFAULTS["alpha"],)
    noise: FunctionSpecs | None = None
    sampling: FunctionSpecs = Field(default_factory=lambda: specs("exact"))
    fraction: OneOrMore[Annotated[Number, Field(gt=0, le=1)]]
    methods: FunctionSpecs | None = None
    metrics: Metrics | None = None
    draws: Draws | None = None
    replicates: Whole | None = None
    solver: Solver | None = None

    @model_validator(mode="after")
    def _one_way_to_a_shape(self) -> Experiment:
        if self.data is not None:
            if stray := sorted(self.model_fields_set & _OF_SIMULATIONS):
                raise ValueError(f"{stray[0]} does not apply to an experiment on a data file.")
            if {"rank", "fit_rank"} <= self.model_fields_set:
                raise ValueError("Data has no true rank. Give fit_rank alone.")
            if 1 in self.fraction:
                raise ValueError(
                    "Data is scored on the entries set to zero, so fractions must be below 1."
                )
        elif self.shape is None and self.size is None:
            raise ValueError("Give a size, a shape or a data file.")
        if self.shape is not None and self.model_fields_set & {"size", "order"}:
            raise ValueError("shape takes the place of size and order. Give one or the other.")
        return self

    def written_out(self, but: Collection[str] = ()) -> Keys:
        """Every key that applies, as plain values."""
        unused = {*_OF_SIMULATIONS, "rank"} if self.data else {"order"} if self.shape else set()
        return json.loads(json.dumps(self.model_dump(exclude={*unused, *but}, exclude_none=True)))


class Config(Section):
    output: Annotated[str, matching(r"[^{}\n]+", "a folder name without braces")] = "results"
    title: (
        Annotated[str, matching(r"[^\r\n]{1,200}", "one line of up to 200 characters")] | None
    ) = None
    seed: Natural = 0
    replicates: Whole = 10
    draws: Draws = 1
    methods: FunctionSpecs = Field(default_factory=lambda: specs("poisson", "oracle", "ztp"))
    metrics: Metrics = ()
    factors: bool = True
    code: str = "."
    solver: Solver = Field(default_factory=lambda: Solver())
    experiments: Annotated[dict[Name, Experiment], Field(min_length=1)]
    cluster: ClusterConfig = Field(default_factory=lambda: ClusterConfig())

    @field_validator("experiments")
    @classmethod
    def _names_make_distinct_files(
        cls, experiments: dict[str, Experiment]
    ) -> dict[str, Experiment]:
        seen: dict[str, str] = {}
        for name in experiments:
            if (other := seen.setdefault(name.casefold(), name)) != name:
                raise ValueError(f"{other!r} and {name!r} are one file name on many systems.")
        return experiments

    def solver_for(self, experiment: Experiment) -> Solver:
        own = experiment.solver.model_dump(exclude_unset=True) if experiment.solver else {}
        return self.solver.model_copy(update=own)

    def completed(self, experiment: Experiment) -> Experiment:
        """The experiment, with what it leaves to the study filled in."""
        shared = ["methods", "metrics", "replicates", *([] if experiment.data else ["draws"])]
        filled = {key: getattr(self, key) for key in shared if getattr(experiment, key) is None}
        if experiment.data and "rank" in experiment.model_fields_set:
            filled["fit_rank"] = experiment.rank
        return experiment.model_copy(update=filled | {"solver": self.solver_for(experiment)})

    def to_json(self, *but: str) -> str:
        """Only what the user gave, so that it validates again as it did."""
        return json.dumps(self.model_dump(exclude_unset=True, exclude=set(but)))


def load_config(
    paths: Sequence[str | Path], overrides: Mapping[str, object] | None = None
) -> Config:
    """Later files, and then `overrides`, change what earlier ones set."""
    merged: Keys = {}
    for layer in (*map(_layer, paths), overrides or {}):
        merged = overlaid(merged, layer)
    try:
        config = Config.model_validate(merged)
    except ValidationError as error:
        source = ", ".join(map(str, paths)) or "config"
        raise ValueError(f"{source}: {_describe(error.errors()[0])}") from None
    folder = Path(paths[-1] if paths else "").expanduser().parent.absolute()
    experiments = {name: _with_data_found(e, folder) for name, e in config.experiments.items()}
    code = str(folder / os.path.expanduser(config.code))
    return config.model_copy(update={"code": code, "experiments": experiments})


def _layer(path: str | Path) -> Keys:
    """An output folder's own study file is about that folder, wherever it has been moved."""
    content, home = read_study_file(path), Path(path).expanduser().parent
    is_replay = Path(path).name == REPLAY_FILE and (home / STATE_FOLDER).is_dir()
    return {**content, "output": str(home)} if is_replay else content


def _with_data_found(experiment: Experiment, folder: Path) -> Experiment:
    """A data file that is not where the command is run may be beside the study file."""
    data: Any = experiment.data
    if data is None:
        return experiment

    def located(file: str) -> str:
        here, beside = (os.path.exists(f) or glob.glob(f) for f in (file, str(folder / file)))
        return str(folder / file) if beside and not here else file

    files = [*map(located, data.file)] if isinstance(data.file, list) else located(data.file)
    found = data.model_copy(update={"file": files})
    return experiment.model_copy(update={"data": found})


def _describe(error: ErrorDetails) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str) and part[:1] != "[")
    if error["type"] == "missing":
        return f"{key} is missing."
    if error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    else:
        message = f"{error['msg'].replace('Input should', 'It must')}, but is {error['input']!r}."
    return f"{key}: {message}" if key else message
