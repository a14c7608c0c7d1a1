"""Attacker/defender games solved by double oracle."""

from pathlib import Path as _Path

__version__ = "0.1.0"

# In a clone, games/, strategies/ and configs/ lie beside this package; in a wheel, inside it.
if not (_Path(__file__).parent / "games").is_dir():
    __path__.append(str(_Path(__file__).parent.parent))
