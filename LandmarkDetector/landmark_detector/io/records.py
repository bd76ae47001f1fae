"""Dataclasses as JSON and plain arrays. Only the types that annotations name are ever built."""

import dataclasses
import math
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from stratified_forest.arrays import Array, require


def to_record(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """JSON data for a value. Its arrays go into `arrays`, named by their place in it."""
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": name}
    if dataclasses.is_dataclass(value):
        fields = {
            field.name: to_record(getattr(value, field.name), f"{name}/{field.name}", arrays)
            for field in dataclasses.fields(value)
        }
        return {"type": type(value).__name__, **fields}
    if isinstance(value, tuple):
        return [to_record(item, f"{name}/{n}", arrays) for n, item in enumerate(value)]
    return value


def from_record(kind: Any, record: Any, read_array: Callable[[str], Array] | None = None) -> Any:
    """The value of type `kind` that a record holds. Raises ValueError if it holds none."""
    origin, options = get_origin(kind), get_args(kind)
    if read_array and kind == Array:
        require(isinstance(record, dict) and isinstance(record.get("array"), str), "not an array")
        return read_array(record["array"])
    if origin in (Union, UnionType):
        return from_record(_choose(options, record), record, read_array)
    if origin is Literal:
        require(record in options, f"expected one of {options}")
        return record
    if origin is tuple:
        require(isinstance(record, list), "expected a list")
        kinds = options[:1] * len(record) if options[-1] is ... else options
        require(len(kinds) == len(record), "a list has the wrong length")
        return tuple(
            from_record(k, item, read_array) for k, item in zip(kinds, record, strict=True)
        )
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = _field_types(kind)
        require(
            isinstance(record, dict) and record.keys() == {"type", *fields}, f"bad {kind.__name__}"
        )
        return kind(
            **{name: from_record(k, record[name], read_array) for name, k in fields.items()}
        )
    if kind is float:
        require(type(record) in (int, float) and math.isfinite(record), "expected a number")
        return float(record)
    require(type(record) is (origin or kind), f"expected {kind}")
    return record


def _choose(options: tuple[Any, ...], record: Any) -> Any:
    if record is None and type(None) in options:
        return type(None)
    others = [option for option in options if option is not type(None)]
    if len(others) > 1:
        name = record.get("type") if isinstance(record, dict) else None
        others = [option for option in others if option.__name__ == name]
    require(others, "a part is of an unknown type")
    return others[0]


@cache
def _field_types(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)
