"""Typed settings from a guest's config."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from ._document import Document, clone, to_json
from ._quantity import Quantity
from ._violation import Violation

T = TypeVar("T")
Parser = Callable[[Any, str, bool], Any]
"""Reads one value. It takes the value, the path of its field, and whether an unknown key is a violation."""


class _Plain(NamedTuple):
    """How a type with no parts is written in JSON."""

    accepted: tuple[type, ...]
    expected: str
    """What follows "must be" when a value is of another type."""


class _Setting(NamedTuple):
    """How one field of a dataclass is read."""

    name: str
    parse: Parser
    has_default: bool
    may_be_none: bool


_PLAIN: dict[Any, _Plain] = {
    bool: _Plain((bool,), "true or false"),
    int: _Plain((int,), "a whole number"),
    float: _Plain((int, float), "a number"),
    str: _Plain((str,), "a string"),
    Document: _Plain((dict,), "a map"),
    Quantity: _Plain((str, int, float), "a quantity such as 2, 500m or 4Gi"),
}
_dataclass_parsers: dict[type, Parser] = {}


@dataclass(frozen=True)
class NoConfig:
    """The config of a policy that has no settings."""


def parse_config(kind: type[T], config: Mapping[str, Any], *, strict: bool = False) -> T:
    """Reads the config into a dataclass. Raises a `Violation` that names the field at fault.

    `max_gpus` is read from `maxGpus`, unless its field has `metadata={"key": ...}`. A field may be a `bool`, `int`,
    `float`, `str`, `Quantity`, `Literal`, enum, dataclass, `Document` or `Any`, or `list[T]`, `dict[str, T]` or
    `T | None` of those. With `strict`, a key that the dataclass lacks is a violation.
    """
    parse = parser_for(kind)
    parsed: T = parse(dict(config), "config", strict)
    return parsed


def parser_for(hint: Any) -> Parser:
    """Returns the parser for a type hint. Raises `TypeError` for a type that no config can have."""
    origin = get_origin(hint)
    arguments = get_args(hint)
    if hint is Any:
        return _anything
    if _is_union(hint) and len(arguments) == 2 and NoneType in arguments:
        present = arguments[1] if arguments[0] is NoneType else arguments[0]
        return _optional(parser_for(present))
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
        return _dataclass_parsers.get(hint) or _dataclass(hint)
    raise TypeError(f"a config cannot hold {hint!r}; help(parse_config) lists the types that it can")


def _wrong(field: str, expected: str, value: Any) -> Violation:
    return Violation(field, f"must be {expected}, not {to_json(value)}")


def _is_union(hint: Any) -> bool:
    return get_origin(hint) in (Union, UnionType)


def _anything(value: Any, _field: str, _strict: bool) -> Any:
    return clone(value)


def _optional(parse_present: Parser) -> Parser:
    def parse(value: Any, field: str, strict: bool) -> Any:
        return None if value is None else parse_present(value, field, strict)

    return parse


def _plain(kind: type) -> Parser:
    accepted, expected = _PLAIN[kind]

    def parse(value: Any, field: str, _strict: bool) -> Any:
        # To `isinstance`, True would be a whole number.
        if type(value) not in accepted:
            raise _wrong(field, expected, value)
        try:
            return kind(clone(value))
        except (ValueError, OverflowError):
            raise _wrong(field, expected, value) from None

    return parse


def _choice(choices: list[tuple[Any, Any]]) -> Parser:
    """Each choice is its spelling in JSON, and the value that it is read as."""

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
    settings: dict[str, _Setting] = {}

    def parse(value: Any, field: str, strict: bool) -> Any:
        if not isinstance(value, dict):
            raise _wrong(field, "a map", value)
        if strict and (unknown := value.keys() - settings.keys()):
            raise Violation(f"{field}.{min(unknown)}", "unknown field")
        arguments = {}
        for key, setting in settings.items():
            if value.get(key) is not None:
                arguments[setting.name] = setting.parse(value[key], f"{field}.{key}", strict)
            elif setting.has_default:
                continue
            elif setting.may_be_none:
                arguments[setting.name] = None
            else:
                raise Violation(f"{field}.{key}", "is required")
        return kind(**arguments)

    # The parser is registered before its settings are known, since a field may hold this dataclass again.
    _dataclass_parsers[kind] = parse
    try:
        settings.update(_settings_of(kind))
    except Exception:
        del _dataclass_parsers[kind]
        raise
    return parse


def _settings_of(kind: type) -> dict[str, _Setting]:
    """Returns how each field of a dataclass is read, by its key in the config."""
    hints = get_type_hints(kind)
    settings = {}
    for field in fields(kind):
        if not field.init:
            continue
        key = field.metadata.get("key", _camel_case(field.name))
        settings[key] = _Setting(
            name=field.name,
            parse=parser_for(hints[field.name]),
            has_default=field.default is not MISSING or field.default_factory is not MISSING,
            may_be_none=_is_union(hints[field.name]),
        )
    return settings


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)
