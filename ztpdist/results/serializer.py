"""Tagged objects as a tree of JSON and some named arrays of numbers, and back.

It is no pickle, so opening another person's results runs none of their code. In the tree, null,
booleans, numbers, text and lists stand for themselves. Every other value is `{kind: content}`, and
an object of a tagged class is `{"@tag": {field: value}}`.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.tags import tag_of, tagged_class

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 3

Json = Any
Arrays = dict[str, np.ndarray]


class Unstorable(TypeError):
    """A value that is neither plain nor of a tagged class."""


def encode(value: object, left_out: object = None) -> tuple[Json, Arrays]:
    """The tree, and its arrays, each named by the fields that lead to it: `fit.model.factors.0`.

    Wherever `left_out` occurs, the tree only marks its place.
    """
    encoder = _Encoder(left_out)
    return encoder.value(value, "fit"), encoder.arrays


def decode(tree: Json, arrays: Arrays, left_out: Callable[[], object] = lambda: None) -> Any:
    """The value that was encoded. `left_out` is called only if the tree has a place for it."""
    return _Decoder(arrays, cache(left_out)).value(tree)


class _Encoder:
    def __init__(self, left_out: object) -> None:
        self.arrays: Arrays = {}
        self._left_out = left_out
        # An array that several fields share is stored once. Holding it keeps its id its own.
        self._seen: dict[int, tuple[np.ndarray, Json]] = {}

    def value(self, value: Any, path: str) -> Json:
        kind: type = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if value is self._left_out:
            return {"left_out": None}
        if tag := tag_of(kind):
            if isinstance(value, Enum):
                return {f"@{tag}": value.value}
            named = {n: self.value(getattr(value, n), f"{path}.{n}") for n in _fields(kind)}
            return {f"@{tag}": named}
        if isinstance(value, np.ndarray):
            if id(value) not in self._seen:
                self._seen[id(value)] = value, self._array(value, path)
            return self._seen[id(value)][1]
        if isinstance(value, np.datetime64 | np.timedelta64):
            return {"time": [value.dtype.str, int(value.astype(np.int64))]}
        if isinstance(value, np.generic):
            return self.value(value.item(), path)
        if kind in (date, datetime):
            return {kind.__name__: value.isoformat()}
        if kind in (list, tuple):
            items = [self.value(item, f"{path}.{n}") for n, item in enumerate(value)]
            return items if kind is list else {"tuple": items}
        if isinstance(value, Mapping):
            if all(type(key) is str for key in value):
                items = [self.value(item, f"{path}.{n}") for n, item in enumerate(value.values())]
                return {"dict": dict(zip(value, items, strict=True))}
            return {"pairs": self.value([*value.items()], path)}
        if kind.__module__.partition(".")[0] == "pandas":
            return self._pandas(value, path)
        raise Unstorable(f"{path} is a {kind.__name__}, which has no tag to be stored under.")

    def _array(self, array: np.ndarray, path: str) -> Json:
        if array.dtype.kind in "biufcmM":
            array = array.astype(array.dtype.newbyteorder("<"), copy=False)
            self.arrays[path] = array.view("<i8") if array.dtype.kind in "mM" else array
            return {"array": [path, array.dtype.str]}
        items = [self._label(item, f"{path}.{n}") for n, item in enumerate(array.ravel().tolist())]
        self.arrays[path] = np.frombuffer(json.dumps(items).encode(), np.uint8)
        return {"objects": [path, array.dtype.str if array.dtype.kind == "U" else "O", array.shape]}

    def _label(self, item: object, path: str) -> Json:
        """Users' labels may be of any class. Those that we do not know are kept as their text."""
        try:
            return self.value(item, path)
        except Unstorable:
            return str(item)

    def _pandas(self, value: object, path: str) -> Json:
        import pandas as pd

        if value is pd.NA or value is pd.NaT:
            return {"missing": str(value)}
        if isinstance(value, pd.Timestamp):
            return {"timestamp": value.isoformat()}
        if isinstance(value, pd.DataFrame):
            columns = [column.array for _, column in value.items()]
            return {"frame": self.value([value.index, value.columns, columns], path)}
        if isinstance(value, pd.Series):
            return {"series": self.value([value.array, value.index, value.name], path)}
        if isinstance(value, pd.Index):
            levels = [value.get_level_values(n).array for n in range(value.nlevels)]
            return {"index": self.value([levels, [*value.names]], path)}
        if isinstance(value, pd.Categorical):
            return {"categorical": self.value([value.codes, value.categories, value.ordered], path)}
        if isinstance(value, pd.api.extensions.ExtensionArray):
            return {"column": self.value([np.asarray(value), str(value.dtype)], path)}
        raise Unstorable(f"{path} is a {type(value).__name__}, which cannot be stored.")


class _Decoder:
    def __init__(self, arrays: Arrays, left_out: Callable[[], object]) -> None:
        self._arrays, self._left_out = arrays, left_out
        self._objects: Arrays = {}

    def value(self, tree: Json) -> Any:
        if isinstance(tree, list):
            return [*map(self.value, tree)]
        if not isinstance(tree, dict):
            return tree
        ((kind, content),) = tree.items()
        if kind.startswith("@"):
            cls = tagged_class(kind[1:])
            return cls(content) if issubclass(cls, Enum) else cls(**self.value({"dict": content}))
        match kind, content:
            case "left_out", _:
                return self._left_out()
            case "dict", _:
                return {key: self.value(item) for key, item in content.items()}
            case "pairs", _:
                return dict(self.value(content))
            case "tuple", _:
                return tuple(self.value(content))
            case "array", [name, dtype]:
                array = self._arrays[name]
                return array if array.dtype == dtype else array.view(dtype)
            case "objects", [name, dtype, shape]:
                if name not in self._objects:
                    items = self.value(json.loads(self._arrays[name].tobytes()))
                    self._objects[name] = np.fromiter(items, dtype, len(items)).reshape(shape)
                return self._objects[name]
            case "time", [dtype, ticks]:
                return np.int64(ticks).astype(dtype)
            case "date", _:
                return date.fromisoformat(content)
            case "datetime", _:
                return datetime.fromisoformat(content)
        return _pandas_value(kind, self.value(content))


def _pandas_value(kind: str, content: Any) -> object:
    import pandas as pd

    match kind, content:
        case "missing", _:
            return pd.NaT if content == "NaT" else pd.NA
        case "timestamp", _:
            return pd.Timestamp(content)
        case "column", [values, dtype]:
            return pd.Series(values, dtype=dtype).array
        case "categorical", [codes, categories, ordered]:
            return pd.Categorical.from_codes(codes, categories, ordered)
        case "index", [[level], [name]]:
            return pd.Index(_series(level), name=name)
        case "index", [levels, names]:
            return pd.MultiIndex.from_arrays([*map(_series, levels)], names=names)
        case "series", [values, index, name]:
            return _series(values).set_axis(index).rename(name)
        case "frame", [index, names, columns]:
            frame = pd.DataFrame(dict(enumerate(map(_series, columns))), range(len(index)))
            return frame.set_axis(index).set_axis(names, axis=1)
    raise ValueError(f"it holds a {kind!r}, which this ztpdist does not know")


def _series(values: pd.api.extensions.ExtensionArray) -> pd.Series:
    import pandas as pd

    return pd.Series(values, dtype=values.dtype)  # Without it, pandas guesses what objects are.


@cache
def _fields(kind: Any) -> tuple[str, ...]:
    return tuple(f.name for f in fields(kind) if f.init) if is_dataclass(kind) else kind._fields
