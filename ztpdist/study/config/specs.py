"""A function as a study file names it, and the options that it sweeps."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    model_serializer,
    model_validator,
)

from ztpdist.plugins import Options, Reference, with_options
from ztpdist.schema import as_list, distinct, matching

type Value = str | float | tuple[int, ...]
"""One value of an axis."""


class FunctionSpec(BaseModel):
    """`ztp`, `my_lab:smooth`, or `{name: mine, use: "my_lab:smooth", width: 2}`."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    use: str
    name: Annotated[str, matching(r"\w[^\r\n]{0,59}", "a name of up to 60 characters")] | None
    settings: str
    files: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_the_file(cls, given: object) -> object:
        if isinstance(given, cls):
            return given
        options = dict(given) if isinstance(given, Mapping) else {"use": given}
        name = options.pop("name", None)
        if not isinstance(use := options.pop("use", name), str):
            raise ValueError(
                f"Expected a name, or keys with `use` among them, not {given!r}. "
                "Write a function as module:function, with no space."
            )
        files = _files(options.pop("files", ()), use)
        for option, values in options.items():
            if not str(option).isidentifier() or values in ([], ()):
                raise ValueError(f"{option!r} of {use} is no option's name, or its list is empty.")
        if not _has_text_keys(options):
            raise ValueError(f"The keys within the options of {use} must be text. Quote them.")
        use = use.strip() if Reference(use).is_own else use.strip().lower()
        settings = json.dumps(options, default=_plain)
        return {"use": use, "name": name, "settings": settings, "files": files}

    @model_serializer
    def written(self) -> str | Options:
        named = {"name": self.name} if self.name else {}
        rest = self.options | ({"files": list(self.files)} if self.files else {})
        return {**named, "use": self.use, **rest} if named or rest else self.use

    @property
    def reference(self) -> Reference:
        return Reference(self.use, self.files)

    @property
    def options(self) -> Options:
        return json.loads(self.settings)

    @property
    def swept(self) -> dict[str, list[object]]:
        return {name: values for name, values in self.options.items() if isinstance(values, list)}

    def values_of(self, option: str) -> list[object]:
        return self.swept.get(option, [self.options[option]] if option in self.options else [])


def _files(given: object, use: str) -> list[str]:
    """They are copied beside the modules, so each must lie within the modules' folder."""
    names = [PureWindowsPath(str(name)) for name in as_list(given or ())]  # Either slash will do.
    if names and not Reference(use).is_own:
        raise ValueError(f"{use} is built in, and needs no files.")
    for name in names:
        if name.anchor or ".." in name.parts or not name.parts:
            raise ValueError(
                f"The file {name.as_posix()} of {use} must lie within the folder of your modules, "
                "and be named from there. Copy it or link to it."
            )
    return sorted({name.as_posix() for name in names})


def _has_text_keys(value: object) -> bool:
    """JSON would turn any other key into text, and a function would look for it in vain."""
    if isinstance(value, Mapping):
        return all(isinstance(key, str) for key in value) and _has_text_keys([*value.values()])
    return not isinstance(value, list | tuple) or all(map(_has_text_keys, value))


def _plain(value: object) -> object:
    """A NumPy value from Python, or a date from YAML."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


FunctionSpecs = Annotated[
    tuple[FunctionSpec, ...], BeforeValidator(as_list), AfterValidator(distinct)
]


def specs(*uses: str) -> tuple[FunctionSpec, ...]:
    return tuple(map(FunctionSpec.model_validate, uses))


def labelled(listed: Iterable[FunctionSpec]) -> dict[str, FunctionSpec]:
    """By name, or else by what they use, with their options where that alone would not do."""
    uses, found = Counter(spec.use for spec in listed if not spec.name), {}
    for spec in listed:
        label = spec.name or with_options(spec.use, spec.options if uses[spec.use] > 1 else {})
        if label in found:
            raise ValueError(f"Two items are called {label!r}. Give each a name of its own.")
        found[label] = spec
    return found


class Choices:
    """The specs under one key of an experiment, as axes: theirs, and one for each swept option.

    An option's axis has the values of all the specs that set it.
    """

    def __init__(self, axis: str, listed: tuple[FunctionSpec, ...], taken: Collection[str]) -> None:
        self.axis, self.specs = axis, labelled(listed)
        self.axes: dict[str, tuple[Value, ...]] = {axis: tuple(self.specs)}
        self.option_axes: dict[str, str] = {}
        for option in dict.fromkeys(option for spec in listed for option in spec.swept):
            values = [value for spec in listed for value in spec.values_of(option)]
            numbers = [v for v in values if isinstance(v, int | float) and not isinstance(v, bool)]
            labels: Sequence[Value] = (
                numbers if len(numbers) == len(values) else [*map(_text, values)]
            )
            name = f"{axis}_{option}" if option.casefold() in taken else option
            self.option_axes[option], self.axes[name] = name, tuple(dict.fromkeys(labels))

    def at(self, point: Mapping[str, Value]) -> tuple[Reference, Options] | None:
        """What to use and its options. None where the spec does not list an option's value."""
        spec = self.specs[str(point[self.axis])]
        options = spec.options
        for option in options.keys() & self.option_axes:
            wanted, values = point[self.option_axes[option]], spec.values_of(option)
            found = [v for v in values if (_text(v) if isinstance(wanted, str) else v) == wanted]
            if not found:
                return None
            options[option] = found[0]
        return spec.reference, options


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
