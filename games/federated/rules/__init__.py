"""How the server aggregates a round's updates."""

from .base import Rule, Server
from .before import Clipped
from .krum import Krum

__all__ = ["Clipped", "Krum", "Rule", "Server"]
