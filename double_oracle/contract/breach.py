"""How a check fails."""

from double_oracle.errors import UserError


class Breach(UserError):
    pass


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Breach(problem)
