"""Turns the names in code into words, for the labels of tables and figures."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Words:
    """Says what a setting is, as in `Annotated[Natural, Words("malicious clients", "clients")]`.

    out_of: the setting that counts the whole of which this one counts a part.
    """

    text: str
    out_of: str = ""


def in_words(name: str) -> str:
    """Turns "SignFlip" into "Sign flip", and "soft_median" into "soft median"."""
    spaced = re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda x: f" {x[0].lower()}", name)
    return re.sub(r"(?<=[^\W_])_+(?=[^\W_])", " ", spaced)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def as_title(description: str) -> str:
    """Turns "the median" into "Median", and "my_rule with tau 2" into "My rule with tau 2"."""
    return capitalised(description.removeprefix("the ").replace("_", " "))


def listed(items: list[str], last: str = "and") -> str:
    """Returns "a, b and c"."""
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
