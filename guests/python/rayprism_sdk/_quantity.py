"""Kubernetes' amounts."""

import math
import re
from dataclasses import dataclass, field

# Each suffix has the power of 10 or of 2 that it stands for.
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
# The groups are the number, and then a suffix, an exponent or nothing.
_SPELLING = re.compile(r"(\+?(?:[0-9]+\.?[0-9]*|\.[0-9]+))([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+|)")


@dataclass(frozen=True, order=True, init=False)
class Quantity:
    """An amount such as `2`, `500m` or `4Gi`. It compares by its value, and prints as it was written."""

    value: float
    """In whole units."""
    text: str = field(compare=False)

    def __init__(self, given: str | float) -> None:
        """Raises `ValueError` unless it is a quantity that is not negative."""
        value = _parse(str(given))
        if not math.isfinite(value):
            raise ValueError(f"{given!r} is not a quantity such as 2, 500m or 4Gi")
        object.__setattr__(self, "value", value)
        object.__setattr__(self, "text", str(given))

    def __str__(self) -> str:
        return self.text


def _parse(text: str) -> float:
    """Returns NaN for text that is no quantity."""
    match = _SPELLING.fullmatch(text)
    if not match:
        return math.nan
    number, suffix = match.groups()
    if suffix in _BINARY:
        return float(number) * (1 << _BINARY[suffix])
    if suffix in _DECIMAL:
        # The exponent is parsed with the number, which rounds once where a product would round twice.
        return float(f"{number}e{_DECIMAL[suffix]}")
    return float(text)
