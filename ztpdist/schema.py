"""The types of value that the sections of a study file share."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ztpdist.checks import check_choice, suggest

T = TypeVar("T")


def no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"Expected a number, not {str(value).lower()}.")
    return value


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def distinct[T](values: tuple[T, ...]) -> tuple[T, ...]:
    if not values:
        raise ValueError("The list is empty.")
    return tuple(dict.fromkeys(values))


def choice(name: str, choices: Any) -> Any:
    return BeforeValidator(lambda value: check_choice(name, str(value).strip().lower(), choices))


def matching(pattern: str, expected: str) -> Any:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} is not {expected}.")
        return value

    return AfterValidator(check)


Natural = Annotated[int, BeforeValidator(no_boolean), Field(ge=0)]
Whole = Annotated[int, BeforeValidator(no_boolean), Field(ge=1)]
Number = Annotated[float, BeforeValidator(no_boolean), Field(ge=0, allow_inf_nan=False)]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(as_list), AfterValidator(distinct)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, cls):
            return given
        if not isinstance(given, Mapping):
            raise ValueError(f"Expected keys and values, not {given!r}.")
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"Unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return {key: value for key, value in given.items() if value is not None}
