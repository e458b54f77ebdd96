"""Typed settings from a guest's config."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from ._document import Document, clone, to_json
from ._quantity import Quantity
from ._violation import Violation

T = TypeVar("T")
# Takes a value, its field, and whether to refuse unknown keys.
Parser = Callable[[Any, str, bool], Any]

_PLAIN: dict[Any, tuple[tuple[type, ...], str]] = {
    bool: ((bool,), "true or false"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
    str: ((str,), "a string"),
    Document: ((dict,), "a map"),
    Quantity: ((str, int, float), "a quantity such as 2, 500m or 4Gi"),
}
_dataclasses: dict[type, Parser] = {}


@dataclass(frozen=True)
class NoConfig:
    """The config of a policy that has no settings."""


def parse_config(kind: type[T], config: Mapping[str, Any], *, strict: bool = False) -> T:
    """The config as a dataclass. Raises a `Violation` that names the field at fault.

    `max_gpus` is read from `maxGpus`, unless its field has `metadata={"key": ...}`. A field may be a `bool`, `int`,
    `float`, `str`, `Quantity`, `Literal`, enum, dataclass, `Document` or `Any`, or `list[T]`, `dict[str, T]` or
    `T | None` of those. With `strict`, a key that the dataclass lacks is refused.
    """
    parsed: T = parser_for(kind)(dict(config), "config", strict)
    return parsed


def parser_for(hint: Any) -> Parser:
    """Raises `TypeError` for a type that no config can have."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return lambda value, _field, _strict: clone(value)
    if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        present = parser_for(next(it for it in arguments if it is not NoneType))
        return lambda value, field, strict: None if value is None else present(value, field, strict)
    if origin is list and arguments:
        return _list(parser_for(arguments[0]))
    if origin is dict and arguments[:1] == (str,):
        return _map(parser_for(arguments[1]))
    if origin is Literal:
        return _choice([(choice, choice) for choice in arguments])
    if hint in _PLAIN:
        return _plain(hint)
    if isinstance(hint, type) and issubclass(hint, Enum):
        return _choice([(member.value, member) for member in hint])
    if isinstance(hint, type) and is_dataclass(hint):
        return _dataclasses.get(hint) or _dataclass(hint)
    raise TypeError(f"a config cannot hold {hint!r}; help(parse_config) lists the types that it can")


def _wrong(field: str, expected: str, value: Any) -> Violation:
    return Violation(field, f"must be {expected}, not {to_json(value)}")


def _plain(kind: type) -> Parser:
    accepted, expected = _PLAIN[kind]

    def parse(value: Any, field: str, _strict: bool) -> Any:
        # Not isinstance, to which True is a whole number.
        if type(value) not in accepted:
            raise _wrong(field, expected, value)
        try:
            return kind(clone(value))
        except (ValueError, OverflowError):
            raise _wrong(field, expected, value) from None

    return parse


def _choice(choices: list[tuple[Any, Any]]) -> Parser:
    def parse(value: Any, field: str, _strict: bool) -> Any:
        for spelling, choice in choices:
            if type(value) is type(spelling) and value == spelling:
                return choice
        raise _wrong(field, " or ".join(str(spelling) for spelling, _ in choices), value)

    return parse


def _list(parse_item: Parser) -> Parser:
    def parse(value: Any, field: str, strict: bool) -> Any:
        if not isinstance(value, list):
            raise _wrong(field, "a list", value)
        return [parse_item(item, f"{field}[{index}]", strict) for index, item in enumerate(value)]

    return parse


def _map(parse_item: Parser) -> Parser:
    def parse(value: Any, field: str, strict: bool) -> Any:
        if not isinstance(value, dict):
            raise _wrong(field, "a map", value)
        return {key: parse_item(item, f"{field}.{key}", strict) for key, item in value.items()}

    return parse


def _dataclass(kind: type) -> Parser:
    settings: dict[str, tuple[Field[Any], Parser, bool]] = {}

    def parse(value: Any, field: str, strict: bool) -> Any:
        if not isinstance(value, dict):
            raise _wrong(field, "a map", value)
        if strict and (unknown := value.keys() - settings.keys()):
            raise Violation(f"{field}.{min(unknown)}", "unknown field")
        given = {}
        for key, (setting, parse_setting, is_optional) in settings.items():
            if value.get(key) is not None:
                given[setting.name] = parse_setting(value[key], f"{field}.{key}", strict)
            elif setting.default is MISSING and setting.default_factory is MISSING:
                if not is_optional:
                    raise Violation(f"{field}.{key}", "is required")
                given[setting.name] = None
        return kind(**given)

    # Before its fields, which may hold it again.
    _dataclasses[kind] = parse
    try:
        hints = get_type_hints(kind)
        for setting in (it for it in fields(kind) if it.init):
            hint = hints[setting.name]
            is_optional = get_origin(hint) in (Union, UnionType)
            settings[setting.metadata.get("key", _camel_case(setting.name))] = (setting, parser_for(hint), is_optional)
    except Exception:
        del _dataclasses[kind]
        raise
    return parse


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)
