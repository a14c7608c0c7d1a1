"""The look that all pictures share. TensorBoard shows them about 400 pixels wide at first."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from matplotlib.figure import Figure

from double_oracle.reporting.wording import printable

# Tableau's ten colours without its grey, which stands for "all the others".
COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")
GREY = "0.8"


@contextmanager
def style() -> Iterator[None]:
    """Figures are built and rendered within this, whatever the user's matplotlibrc says."""
    settings = {
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 10,
        "figure.titlesize": 11,
        "figure.titleweight": "bold",
        "legend.fontsize": 9,
        "legend.frameon": False,
        "legend.handlelength": 1.4,
        "legend.columnspacing": 1.2,
        # A name with two dollar signs is not a formula.
        "text.parse_math": False,
    }
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        # The font lacks some scripts. The Text tab shows such names in full.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def figure(title: str, width: float = 4.6, height: float = 3.9) -> Figure:
    """Sizes are in inches."""
    drawing = Figure(figsize=(width, height), dpi=150, layout="constrained")
    drawing.suptitle(title)
    return drawing


def label(text: str, most: int = 18) -> str:
    """Shortened in the middle, because names in one family differ at their ends."""
    text = printable(text)
    if len(text) <= most:
        return text
    tail = (most - 1) // 2
    return f"{text[: most - 1 - tail]}…{text[-tail:]}"
