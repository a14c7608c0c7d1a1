"""Attacker/defender games solved by double oracle. See docs/reference/python.md."""

import sys as _sys
from pathlib import Path as _Path

import lazy_loader as _lazy_loader

from double_oracle.moved import OldModules as _OldModules

__version__ = "0.2.0"

# In a clone, games/, strategies/ and configs/ lie beside this package; in a wheel, inside it.
if not (_Path(__file__).parent / "games").is_dir():
    __path__.append(str(_Path(__file__).parent.parent))
_sys.meta_path.append(_OldModules())

# Each name is imported when first used, since most need torch and --help must not wait for that.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
