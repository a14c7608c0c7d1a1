"""Starts, resumes or extends an audit, and prints its tables."""

import argparse
import warnings
from collections.abc import Callable, Sequence

from double_oracle.base.errors import Caution, UserError
from double_oracle.base.folders import Folder
from double_oracle.base.sides import Side
from double_oracle.cli.experiment import (
    build_grid,
    check_fits,
    command_line,
    executor_for,
    resumable,
)
from double_oracle.cli.output_folder import new_folder
from double_oracle.executors import open_executor
from double_oracle.reporting import findings, formatting
from double_oracle.reporting.audits import method, results, tables
from double_oracle.reporting.audits.warnings import paragraphs
from double_oracle.reporting.commands import audits as views
from double_oracle.reporting.formatting import Digits
from double_oracle.reporting.terminal.display import Terminal
from double_oracle.runs import preflight, sweeps
from double_oracle.runs.audits import RESULTS, Audits
from double_oracle.runs.defences import from_flag
from double_oracle.runs.forecast import forecast_audit
from double_oracle.store.audit_plan import ONLY_CELL, Result
from double_oracle.store.manifest import changed_versions


def main(arguments: argparse.Namespace) -> None:
    if arguments.resume is None:
        with new_folder(arguments, prefix="audit-") as out:
            _start(arguments, out)
        return
    trust = arguments.trust_pickles
    with Audits.open(arguments.resume, trust=trust) as audits:
        games = [x.game for x in audits.experiments]
        defences = [from_flag(games, text, trust=trust) for text in arguments.defence]
        have = audits.plan.points[0].seeds
        audits.extend(defences, _more_seeds(arguments.seeds, have) if arguments.seeds else ())
        _run(audits, arguments)


def _more_seeds(words: Sequence[str], have: Sequence[int]) -> list[int]:
    """Returns the listed seeds, or as many after the last as a count lacks."""
    seeds = sweeps.seeds_of(words, max(have) + 1)
    if not sweeps.is_count(words):
        return seeds
    if len(seeds) < len(have):
        raise UserError(f"--seeds {words[0]} is below the {len(have)} seeds that the audit has.")
    return seeds[: len(seeds) - len(have)]


def _start(arguments: argparse.Namespace, out: Folder) -> None:
    grid, trust = build_grid(arguments), arguments.trust_pickles
    for _, experiment in grid:
        experiment.game.load()
        preflight.warn_of_unused_controls(experiment, [Side.ATTACKER])
    defences = [from_flag([x.game for _, x in grid], y, trust=trust) for y in arguments.defence]
    deals, quick = bool(arguments.seeds), arguments.quick
    with Audits.create(out, grid, defences, deals=deals, quick=quick, trust=trust) as audits:
        _run(audits, arguments)


def _run(audits: Audits, arguments: argparse.Namespace) -> None:
    plan = audits.plan
    alone = plan.points[0].runs == (ONLY_CELL,)

    def show(result: Result) -> None:
        if alone:
            terminal.table(views.by_attack(result.audit, plan.payoff_names[0]))
        else:
            terminal.say(outcome(audits, result))

    with Terminal() as terminal:
        with resumable(audits.path, arguments, "audit"):
            if failures := finish(audits, arguments, terminal, show):
                raise failures[0]
        if alone:
            found = [x.audit for x in audits.results]
            terminal.threat_model(views.threat_model(found))
            terminal.table(views.overview(found, plan.payoff_names[0]))
            terminal.warnings(views.warnings(found))
        else:
            points = results.by_point(audits.plan, audits.results)
            terminal.threat_model([method.threat_model(points)])
            terminal.table(tables.overview(points))
            terminal.warnings(list(paragraphs(points)))
        if plan.quick:
            terminal.warn(findings.QUICK)
        terminal.heading(f"Saved in {audits.path}, with every figure in {RESULTS}")
        terminal.say("For a page with figures and tables for a paper:")
        terminal.command(command_line("report", audits.path))


def finish(
    audits: Audits,
    arguments: argparse.Namespace,
    terminal: Terminal,
    show: Callable[[Result], None],
) -> list[Exception]:
    """Makes the missing results on the workers that the flags ask for, and returns any failures."""
    for experiment in audits.experiments:
        check_fits(experiment, arguments, [Side.ATTACKER])
    if not (waiting := audits.prepare()):
        with open_executor(audits.games, 1) as executor:
            return audits.advance(executor, terminal.progress, show)
    if changes := "; ".join(changed_versions(audits.plan.versions)):
        warnings.warn(f"{changes}. New results may round differently.", Caution, stacklevel=1)
    with executor_for(audits.games, arguments) as executor:
        count, workers = formatting.count, executor.workers
        kept = f", and {len(audits.results)} finished" if audits.results else ""
        work = f"{count(waiting, 'audit')} on {count(workers, 'worker')}"
        terminal.heading(f"{audits.path}: {work}{kept}")
        seconds = forecast_audit(audits.cells[0].experiment, workers, waiting, audits.plan.detail)
        terminal.forecast(seconds, executor.device)
        return audits.advance(executor, terminal.progress, show)


def outcome(audits: Audits, result: Result) -> str:
    """Returns a line about a finished audit of one defence in one cell, after the count so far."""
    done = len(audits.results)
    worst, point = result.audit.worst_case, formatting.point_label(result.point)
    figure = Digits.fitting([worst.payoff.low, worst.payoff.high]).estimate(worst.payoff)
    where = ", ".join(filter(None, [result.slot.title, point, f"seed {result.seed}"]))
    return f"[{done}/{done + audits.plan.unfinished}] {where}: {figure}, by {worst.attacker.name}"
