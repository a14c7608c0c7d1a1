"""The blocks that a report is made of, and their HTML: one file with no script and no links."""

import base64
import html
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from matplotlib.figure import Figure

from double_oracle import __version__
from double_oracle.reporting.formatting import Number, printable
from double_oracle.reporting.table import Table

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2128; background: white;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.7rem; margin: 2.5rem 0 0 }
h2 { font-size: 1.25rem; margin: 2rem 0 .6rem; border-bottom: 1px solid #d0d7de }
h3 { font-size: 1rem; margin: 1.2rem 0 .3rem }
.lead { font-size: 1.2rem }
.warning { background: #fff4d6; border-left: 4px solid #d4a017; padding: .5rem .8rem }
.note, figcaption, footer { color: #57606a; font-size: .85rem }
.note { margin: .3rem 0 1rem }
.wide, pre { overflow-x: auto }
table { border-collapse: collapse; font-size: .9rem }
th, td { padding: .25rem .6rem; text-align: left; vertical-align: top }
th { border-bottom: 1px solid #57606a; vertical-align: bottom }
tbody tr:nth-child(even) { background: #f4f6f8 }
.short, td.number { white-space: nowrap }
td.number.interval { white-space: normal }
.interval span + span { font-size: .85em; font-weight: normal; color: #57606a }
.stacked .interval span { display: block }
.best { font-weight: bold }
.number { text-align: right; font-variant-numeric: tabular-nums }
figure { display: inline-block; vertical-align: top; margin: .8rem 1rem .8rem 0; max-width: 100% }
img { width: 100% }
summary { cursor: pointer; color: #0b5cad; margin: .4rem 0 }
pre { background: #f4f6f8; padding: .8rem; font-size: .8rem }
footer { margin-top: 3rem }
"""
# The page's width for one inch of a figure. Two figures of the usual size fit side by side.
_REM_AN_INCH = 8
_SHORT = 32
# With more columns of figures than this, every interval stands under its mean.
_SIDE_BY_SIDE = 6
_INTERVAL = re.compile(r"(.*?) ([\[±].*)")


class Heading(NamedTuple):
    """A heading, of level 1 for a run or a study and of level 2 for its sections."""

    text: str
    level: int = 2


class Paragraph(NamedTuple):
    """A paragraph of plain text. `look` is its CSS class: "lead", "warning" or none.

    file: the name under which it is also saved as LaTeX, if any.
    """

    text: str
    look: str = ""
    file: str = ""


class Listing(NamedTuple):
    text: str


class Chart(NamedTuple):
    """A figure, saved as figures/NAME.pdf. `draw` is called within `drawing.style`."""

    name: str
    caption: str
    draw: Callable[[], Figure]


class Still(NamedTuple):
    """A picture that was saved with the run, and is written as figures/NAME.png."""

    name: str
    caption: str
    png: bytes


class Sheet(NamedTuple):
    """A table, saved as tables/NAME.csv and tables/NAME.tex."""

    name: str
    table: Table


class Folded(NamedTuple):
    """A group of blocks that shows only its title until it is opened."""

    title: str
    blocks: Sequence["Block"]


Block: TypeAlias = Heading | Paragraph | Listing | Chart | Still | Sheet | Folded


def page(title: str, parts: Iterable[str]) -> bytes:
    lines = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_text(title)}</title>\n<style>{_STYLE}</style>",
        *parts,
        f"<footer>Written by double-oracle {__version__}.</footer>\n</html>\n",
    ]
    return "\n".join(lines).encode(errors="backslashreplace")


def prose(block: Heading | Paragraph | Listing) -> str:
    if isinstance(block, Heading):
        return f"<h{block.level}>{_text(block.text)}</h{block.level}>"
    if isinstance(block, Listing):
        return f"<pre>{html.escape(block.text)}</pre>"
    file = f' <code class="note">{_text(block.file)}</code>' if block.file else ""
    return f'<p class="{block.look}">{_text(block.text)}{file}</p>'


def folded(title: str, parts: Iterable[str]) -> str:
    return "\n".join([f"<details><summary>{_text(title)}</summary>", *parts, "</details>"])


def figure(image: bytes, form: str, inches: float, caption: str, file: str) -> str:
    """Embeds "png" or "svg+xml" as an image, so that no text in it can act as part of the page."""
    source = f"data:image/{form};base64,{base64.b64encode(image).decode()}"
    return (
        f'<figure style="width: {inches * _REM_AN_INCH:g}rem">'
        f'<img src="{source}" alt="{_text(caption)}">'
        f"<figcaption>{_text(caption)} <code>{_text(file)}</code></figcaption></figure>"
    )


def table(shown: Table, files: str) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        parts = (_cell(tag, text, figure=i in shown.figures) for i, text in enumerate(cells))
        return f"<tr>{''.join(parts)}</tr>"

    look = "wide stacked" if len(shown.figures) > _SIDE_BY_SIDE else "wide"
    return "\n".join(
        [
            f'<h3>{_text(shown.title)}</h3>\n<div class="{look}"><table>',
            f"<thead>{row(shown.header, 'th')}</thead>\n<tbody>",
            *(row(cells, "td") for cells in shown.rows),
            "</tbody></table></div>",
            f'<p class="note">{_text(shown.footnote)} <code>{_text(files)}</code></p>',
        ]
    )


def _cell(tag: str, text: str, *, figure: bool) -> str:
    """Returns a cell whose interval moves under its mean if the table is wider than the page."""
    if figure and isinstance(text, Number) and (found := _INTERVAL.fullmatch(text)):
        parts = " ".join(f'<span class="short">{_text(x)}</span>' for x in found.groups())
        return f'<{tag} class="number interval{" best" * text.best}">{parts}</{tag}>'
    if figure or len(text) <= _SHORT:
        return f'<{tag} class="{"number" if figure else "short"}">{_text(text)}</{tag}>'
    return f"<{tag}>{_text(text)}</{tag}>"


def _text(text: str) -> str:
    return html.escape(printable(text))
