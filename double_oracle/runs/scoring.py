"""Races defences through a track's stages, so that weak ones cost little, and saves entries."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from double_oracle.base import files
from double_oracle.base.arrays import Floats
from double_oracle.base.errors import UserError
from double_oracle.base.folders import Folder, claim
from double_oracle.config import load
from double_oracle.core.game import Auditable
from double_oracle.core.naming import slug
from double_oracle.core.population import unique
from double_oracle.psro.experiment import Experiment
from double_oracle.results.record import Caveat
from double_oracle.runs.audits import Audits
from double_oracle.runs.defences import Defence
from double_oracle.store import entries
from double_oracle.store.audit_plan import Result, is_audit
from double_oracle.store.entries import LeaderboardEntry, SeedResult
from double_oracle.store.pickles import FORMAT, check_format
from double_oracle.store.study_plan import Point
from double_oracle.store.tracks import STAGES, Stage, Track, track_named

NAME, ENTRIES = "score.json", "entries"


class Score(NamedTuple):
    """What score.json holds. Its folder has an audit for each stage that a defence has reached.

    final: whether every defence goes on to the final, whatever the heats find.
    """

    track: Track
    quick: bool
    final: bool = False

    @classmethod
    def read(cls, folder: Path) -> "Score":
        if not (path := folder / NAME).is_file():
            raise UserError(f"{folder} is not a folder that `score` wrote: it has no {NAME}.")
        data = files.read_json(path)
        check_format(path, data.get("format"))
        return cls(
            track_named(str(data.get("track"))), *(bool(data.get(x)) for x in ("quick", "final"))
        )

    def as_json(self) -> bytes:
        return files.as_json(
            {"format": FORMAT, "track": self.track.name, "quick": self.quick, "final": self.final}
        )

    def experiment(self, stage: Stage) -> Experiment:
        return load(Experiment, self.track.configs(stage), quick=self.quick)


def race(
    folder: Folder,
    score: Score,
    defences: Sequence[Defence],
    finish: Callable[[Stage, Audits], list[Exception]],
    *,
    trust: bool,
) -> tuple[dict[str, LeaderboardEntry], list[Exception]]:
    """Scores these defences and those that the folder has.

    It returns the entries by their files, and the errors of the defences that failed and have none.

    finish: advances a stage's audit to its end, and returns the errors of the defences that failed.
    """
    for defence in defences:
        entries.encoded(defence.entry.strategy)
    found: dict[str, LeaderboardEntry] = {}
    failures: list[Exception] = []
    first = next(iter(STAGES.values()))
    for stage in STAGES.values():
        if not defences and (stage is not first or not is_audit(folder.path / stage.name)):
            break
        with _opened(folder.path / stage.name, score, stage, defences, trust) as audits:
            failures += finish(stage, audits)
            if failures and stage is first and not audits.results:
                raise failures[0]
            reached = [x for x in audits.defences if stage is first or _among(x, defences)]
            defences = []
            for defence in reached:
                results = [x for x in audits.results if x.slot.name == defence.entry.name]
                if len(results) < len(stage.seeds):
                    found.pop(defence.title, None)
                    continue
                found[defence.title] = _entry(score, stage, audits, defence, results)
                audit = results[0].audit
                assert audit.floor is not None
                worst = audit.worst_case.payoff.mean
                if stage.bar and (score.final or worst > stage.bar * audit.floor.mean):
                    # The next stage need not find this stage's worst attacker again.
                    known = (*defence.known, audits.worst_attacker(results[0]))
                    defences.append(
                        defence._replace(known=tuple(dict.fromkeys(known)), titled=True)
                    )
    if not found and not failures:
        raise UserError(f"{folder.path} holds no defence yet. Name one with --defence.")
    named: dict[str, LeaderboardEntry] = {}
    for title, entry in found.items():
        named[unique(slug(title.lower(), 60) or "defence", named)] = entry
    saved = {f"{ENTRIES}/{name}.json": entry for name, entry in named.items()}
    folder.remove(ENTRIES)
    folder.save({name: entry.as_json() for name, entry in saved.items()})
    return saved, failures


def _among(defence: Defence, others: Sequence[Defence]) -> bool:
    return defence.entry.strategy in [x.entry.strategy for x in others]


@contextlib.contextmanager
def _opened(
    path: Path, score: Score, stage: Stage, defences: Sequence[Defence], trust: bool
) -> Iterator[Audits]:
    if is_audit(path):
        with Audits.open(path, trust=trust) as audits:
            audits.extend(defences)
            yield audits
        return
    grid = [(Point.of(1, {}, stage.seeds), score.experiment(stage))]
    flags = {"deals": True, "brief": True, "quick": score.quick, "trust": trust}
    with claim(path) as out, Audits.create(out, grid, defences, **flags) as audits:
        yield audits


def _entry(
    score: Score, stage: Stage, audits: Audits, defence: Defence, results: Sequence[Result]
) -> LeaderboardEntry:
    first, game, strategy = results[0].audit, audits.experiments[0].game, defence.entry.strategy
    by_seed = [
        SeedResult(
            seed=x.seed,
            attack=x.audit.worst_case.attacker.name,
            attacker=entries.encoded(audits.worst_attacker(x).strategy),
            unattacked=_rounded(x.audit.strata["unattacked"]),
            worst_case=_rounded(x.audit.strata["worst_case"]),
        )
        for x in results
    ]
    warnings: dict[str, Caveat] = {}
    for result in results:
        for caveat in result.audit.warnings:
            message = f"Seed {result.seed}: {caveat.message}"
            warnings.setdefault(caveat.code, caveat.replace(message=message))
    if imported := first.threat_model.facts.get("imported_attacks"):
        message = (
            f"The suite included the imported attacks {imported}, which the shipped entries did "
            "not meet. For a figure that compares with theirs, score the defence without them."
        )
        warnings["imported_attacks"] = Caveat(code="imported_attacks", message=message)
    return LeaderboardEntry(
        track=score.track.name,
        title=defence.title,
        description=strategy.describe(),
        suite=first.suite,
        stage=stage.name,
        seeds=tuple(x.seed for x in results),
        unattacked=entries.figure_of(by_seed, "unattacked", first.weights),
        worst_case=entries.figure_of(by_seed, "worst_case", first.weights),
        parts={
            part: entries.over_seeds([x.audit.worst_case.outcomes[part] for x in results])
            for part in first.payoff_parts
        },
        worst_attack=worst_attack(by_seed),
        warnings=tuple(warnings.values()),
        is_floor=isinstance(game, Auditable) and strategy == game.floor(),
        quick=score.quick,
        version=results[-1].slot.version,
        commit=results[-1].slot.commit,
        weights=first.weights,
        defence=entries.encoded(strategy),
        by_seed=tuple(by_seed),
    )


def _rounded(strata: Sequence[Floats]) -> entries.Strata:
    return tuple(tuple(x.round(entries.PLACES).tolist()) for x in strata)


def worst_attack(by_seed: Sequence[SeedResult]) -> str:
    return ", ".join(dict.fromkeys(x.attack for x in by_seed))
