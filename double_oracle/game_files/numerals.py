"""Turns one written number into the nearest float."""

import math
import re

_NUMBER = re.compile(
    r"(?P<p>[+-]?[0-9]+)/(?P<q>[0-9]+)"
    r"|[+-]?(?P<digits>[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
)
# Any float fits when written out in full, and Python refuses integers of over 4,300 digits.
_LONGEST = 2000

MINUS_SIGNS = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\ufe63\uff0d", "-"))


def parse_number(text: str) -> float:
    """An integer, decimal, exponent or p/q. The ValueError's text follows the name of the value."""
    match = _NUMBER.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        raise ValueError("is not a finite number")
    try:
        value = float(text) if match["digits"] else int(match["p"]) / int(match["q"])
    except ZeroDivisionError:
        raise ValueError("divides by zero") from None
    except OverflowError:
        value = math.inf
    if math.isinf(value):
        raise ValueError("is too large: the limit is about 1e308")
    if value == 0 and (match["digits"] or match["p"]).strip("+-0."):
        raise ValueError("is too close to zero: the limit is about 5e-324")
    return value
