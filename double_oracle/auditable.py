"""Games that can list their scripted attacks, so that any one defence can be audited."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from double_oracle.control import Control
from double_oracle.game import Game
from double_oracle.settings import Settings
from double_oracle.strategy import Strategy


class ScriptedAttack(NamedTuple):
    """An attack at its usual strength, and the control that turns its strength, if it has one."""

    usual: Strategy
    strength: Control | None


class Auditable(Game, ABC):
    @abstractmethod
    def scripted_attacks(self) -> Sequence[ScriptedAttack]: ...

    @abstractmethod
    def defence(self, named: Settings) -> Strategy:
        """The strategy that plays what --defence named. Raises UserError if that is no defence."""
