"""Writes a report. It needs no torch, and changes no run."""

import argparse
import shlex

from double_oracle.cli.output_folder import new_folder
from double_oracle.reporting.html.writing import DOCUMENT, write_report_in
from double_oracle.reporting.terminal.display import Terminal


def main(arguments: argparse.Namespace) -> None:
    with new_folder(arguments, prefix="report-", named_after=arguments.sources[0]) as out:
        written = write_report_in(out, arguments.sources, arguments.baseline, arguments.without)
    with Terminal() as terminal:
        terminal.heading("Open this page. Its figures and tables lie beside it.")
        terminal.command(str(written))
        terminal.say("For the same as a PDF:")
        terminal.command(f"cd {shlex.quote(str(out.path))} && pdflatex {DOCUMENT}")
