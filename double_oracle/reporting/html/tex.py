"""A report's open blocks as a LaTeX document, which reads the saved tables and figures."""

from collections.abc import Iterable

from double_oracle.reporting.exports import latex_text
from double_oracle.reporting.html.page import Heading, Paragraph
from double_oracle.reporting.table import Table

_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,margin=2.5cm]{geometry}
\usepackage{booktabs,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1.5ex}
\setlength{\emergencystretch}{3em}
\begin{document}"""


def document(parts: Iterable[str]) -> bytes:
    return "\n\n".join([_PREAMBLE, *filter(None, parts), "\\end{document}\n"]).encode(
        errors="replace"
    )


def prose(block: Heading | Paragraph) -> str:
    if isinstance(block, Heading):
        return rf"\{'sub' * (block.level - 1)}section*{{{latex_text(block.text)}}}"
    return latex_text(block.text)


def figure(file: str, inches: float, caption: str) -> str:
    width = rf"\ifdim{inches:g}in>\linewidth\linewidth\else{inches:g}in\fi"
    size = rf"width={width},height=0.8\textheight,keepaspectratio"
    return _together(rf"\includegraphics[{size}]{{{file}}}", _small(caption))


def table(shown: Table, file: str) -> str:
    title = rf"\textbf{{{latex_text(shown.title)}}}"
    return _together(title, rf"\input{{{file}}}", _small(shown.note))


def _small(text: str) -> str:
    return rf"{{\footnotesize {latex_text(text)}\par}}"


def _together(*lines: str) -> str:
    """Keeps the lines on one page."""
    body = "\\par\\smallskip\n".join(lines)
    return f"\\begin{{minipage}}{{\\linewidth}}\n{body}\n\\end{{minipage}}\\medskip"
