"""Carries labels in a .nfg file's title, as `Title [rows: a, b; columns: c, d]`.

OpenSpiel refuses lists of labels, comments and escaped quotes, so no other place is open.
"""

import re
from urllib.parse import quote, unquote

from double_oracle.game_files.labelled import LabelledGame, numbered

_PACKED = re.compile(r"(?:([^\[]*) )?\[rows: ([^;]*); columns: ([^;]*)\]")


def pack_title(game: LabelledGame) -> str:
    title = _escaped(game.title, "[")
    if title == game.title and all(x == numbered(len(x)) for x in (game.rows, game.columns)):
        return title
    rows, columns = (", ".join(_escaped(x, ",;") for x in xs) for xs in (game.rows, game.columns))
    return f"{title} [rows: {rows}; columns: {columns}]".lstrip()


def unpack_title(text: str, shape: tuple[int, int]) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """The title and both players' labels. A title that holds none for this shape is left whole."""
    if match := _PACKED.fullmatch(text):
        rows, columns = (tuple(map(unquote, match[k].split(", "))) for k in (2, 3))
        if (len(rows), len(columns)) == shape:
            return unquote(match[1] or ""), rows, columns
    return text, (), ()


def _escaped(text: str, reserved: str) -> str:
    text = "".join(quote(c) if c in '"\\%' + reserved or not c.isprintable() else c for c in text)
    # OpenSpiel takes a quotation mark before a space for the whole title.
    return re.sub("^ ", "%20", text)
