"""The two players."""

from enum import StrEnum
from typing import NoReturn

from double_oracle.errors import UserError


class Side(StrEnum):
    """Equal to its own name, so `value["defender"]` and `value[Side.DEFENDER]` both work."""

    DEFENDER = "defender"
    ATTACKER = "attacker"

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise UserError(f"A side is 'defender' or 'attacker', not {value!r}.")

    @property
    def player(self) -> int:
        """0 for the defender, who picks rows; 1 for the attacker, who picks columns."""
        return 0 if self is Side.DEFENDER else 1

    @property
    def other(self) -> "Side":
        return Side.ATTACKER if self is Side.DEFENDER else Side.DEFENDER
