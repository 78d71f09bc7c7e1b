"""A study's kept fit of format 2, which named classes by module. Format 1 kept no fits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ztpdist.results.estimate import Estimate
from ztpdist.results.migrations.along_time import fit_along_time
from ztpdist.results.serializer import Json
from ztpdist.tags import tagged_class

_TAGS = {
    "BurstyNegativeBinomial": "family.bnb",
    "Counts": "counts",
    "CPModel": "cp_model",
    "DenseModel": "dense_model",
    "Dropout": "dropout.never",
    "Estimate": "estimate",
    "Fit": "fit",
    "Independent": "dropout.independent",
    "Labels": "labels",
    "Likelihood": "likelihood",
    "MatrixFit": "matrix_fit",
    "NegativeBinomial": "family.nb",
    "OwnFit": "own_fit",
    "Poisson": "family.poisson",
    "Truncated": "dropout.truncated",
}


def migrate(
    tree: Json,
    next_array: Callable[[str, list[int]], np.ndarray],
    counts: Callable[[], object],
) -> Estimate:
    def decode(value: Json) -> Any:
        if isinstance(value, list):
            return [*map(decode, value)]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        match name := kind.rpartition(":")[2]:
            case "array":
                return next_array(*content)
            case "tuple":
                return tuple(decode(content))
            case "dict":
                return dict(decode(content))
            case "Status":
                return tagged_class("status")(content)
        fields = {field: decode(item) for field, item in content.items()}
        match name:
            case "Timeline" | "GapErrors":
                return fields
            case "TimedFit":
                return _along_time(fields | {"source": counts()})
            case "Fit":
                fields["source"] = counts()
        return tagged_class(_TAGS[name])(**fields)

    return decode(tree)


def _along_time(fields: dict[str, Any]) -> Estimate:
    own = {
        "time_modes": fields.pop("timeline")["modes"],
        "rates": fields.pop("levelled"),
        "outages": fields.pop("events"),
        **{name: fields.pop(name) for name in ("lost", "errors", "uneven", "drift")},
    }
    return fit_along_time(fields, **own)
