"""A method, generator, sampling or metric as a study file names it, and the options it sweeps."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    model_serializer,
    model_validator,
)

from ztpdist.plugins import is_own, with_options
from ztpdist.schema import as_list, distinct, matching


class Entry(BaseModel):
    """`ztp`, `my_lab:smooth`, or `{name: mine, use: "my_lab:smooth", width: 2}`."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    use: str
    name: Annotated[str, matching(r"\w[^\r\n]{0,59}", "a name of up to 60 characters")] | None
    settings: str

    @model_validator(mode="before")
    @classmethod
    def _from_the_file(cls, given: Any) -> Any:
        if isinstance(given, cls):
            return given
        options = dict(given) if isinstance(given, Mapping) else {"use": given}
        name = options.pop("name", None)
        if not isinstance(use := options.pop("use", name), str):
            raise ValueError(
                f"Expected a name, or keys with `use` among them, not {given!r}. "
                "Write a function as module:function, with no space."
            )
        for option, values in options.items():
            if not str(option).isidentifier() or values in ([], ()):
                raise ValueError(f"{option!r} of {use} is no option's name, or its list is empty.")
        if not _has_text_keys(options):
            raise ValueError(f"The keys within the options of {use} must be text. Quote them.")
        use = use.strip() if is_own(use) else use.strip().lower()
        return {"use": use, "name": name, "settings": json.dumps(options, default=_plain)}

    @model_serializer
    def written(self) -> str | dict[str, Any]:
        named = {"name": self.name} if self.name else {}
        return {**named, "use": self.use, **self.options} if named or self.options else self.use

    @property
    def options(self) -> dict[str, Any]:
        return json.loads(self.settings)

    @property
    def swept(self) -> dict[str, list[Any]]:
        return {name: values for name, values in self.options.items() if isinstance(values, list)}

    def values_of(self, option: str) -> list[Any]:
        return self.swept.get(option, [self.options[option]] if option in self.options else [])


def _has_text_keys(value: Any) -> bool:
    """JSON would turn any other key into text, and a function would look for it in vain."""
    if isinstance(value, Mapping):
        return all(isinstance(key, str) for key in value) and _has_text_keys([*value.values()])
    return not isinstance(value, list | tuple) or all(map(_has_text_keys, value))


def _plain(value: Any) -> Any:
    """A NumPy value from Python, or a date from YAML."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


Entries = Annotated[tuple[Entry, ...], BeforeValidator(as_list), AfterValidator(distinct)]


def entries(*uses: str) -> tuple[Entry, ...]:
    return tuple(map(Entry.model_validate, uses))


def labelled(listed: Iterable[Entry]) -> dict[str, Entry]:
    """By name, or else by what they use, with their options where that alone would not do."""
    uses, found = Counter(entry.use for entry in listed if not entry.name), {}
    for entry in listed:
        label = entry.name or with_options(entry.use, entry.options if uses[entry.use] > 1 else {})
        if label in found:
            raise ValueError(f"Two entries are called {label!r}. Give each a name of its own.")
        found[label] = entry
    return found


class Choices:
    """The entries under one key of an experiment, as axes: theirs, and one for each swept option.

    An option's axis has the values of all the entries that set it.
    """

    def __init__(self, axis: str, listed: tuple[Entry, ...], taken: Collection[str]) -> None:
        self.axis, self.entries = axis, labelled(listed)
        self.axes: dict[str, tuple[Any, ...]] = {axis: tuple(self.entries)}
        self._option_axes: dict[str, str] = {}
        for option in dict.fromkeys(option for entry in listed for option in entry.swept):
            values = [value for entry in listed for value in entry.values_of(option)]
            if not all(type(value) in (int, float) for value in values):
                values = [*map(_text, values)]
            name = f"{axis}_{option}" if option.casefold() in taken else option
            self._option_axes[option], self.axes[name] = name, tuple(dict.fromkeys(values))

    def at(self, point: Mapping[str, Any]) -> tuple[str, dict[str, Any]] | None:
        """What to use and its options. None where the entry does not list an option's value."""
        entry = self.entries[point[self.axis]]
        options = entry.options
        for option in options.keys() & self._option_axes:
            wanted, values = point[self._option_axes[option]], entry.values_of(option)
            found = [v for v in values if (_text(v) if isinstance(wanted, str) else v) == wanted]
            if not found:
                return None
            options[option] = found[0]
        return entry.use, options


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
