"""Gathers the attackers that a search tries against each defence."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self, TypeVar, get_args

from double_oracle.base.errors import UserError
from double_oracle.base.luck import derive
from double_oracle.base.sides import Side
from double_oracle.core.control import Control
from double_oracle.core.game import Auditable, ExactGame, ScriptedAttack
from double_oracle.core.mixture import Mixture
from double_oracle.core.naming import slug
from double_oracle.core.oracle import Oracle, Response
from double_oracle.core.population import Entry, Population, unique
from double_oracle.core.strategy import Strategy
from double_oracle.psro.experiment import Experiment, NewForm, Suite
from double_oracle.psro.jobs import Train
from double_oracle.psro.runner import JobRunner
from double_oracle.results.record import Curve

Item = TypeVar("Item")
Form = Literal[NewForm, "known"]


class Source(NamedTuple):
    """Where an attacker came from: the name of an attack or a control, and its form."""

    attack: str
    form: Form


@dataclass(kw_only=True)
class Lineup:
    """The attackers that race against one defence.

    entrants: each of them once. Of two that tie, the earlier one wins.
    sources: the entrants by where they came from. One may have come from several sources.
    curves: the learning curves of the attackers that were trained against this defence.
    responses: what was tuned and learned against this defence, by attack and form.
    challenged: whether any attacker was made for this defence.
    """

    entrants: list[Entry]
    sources: dict[Source, Entry] = field(default_factory=dict)
    curves: dict[Entry, Mapping[str, Curve]] = field(default_factory=dict)
    responses: dict[tuple[str, str], Response] = field(default_factory=dict)
    challenged: bool = False

    def add(self, entry: Entry, source: Source | None = None) -> None:
        if entry not in self.entrants:
            self.entrants.append(entry)
        if source is not None:
            taken = [x.attack for x in self.sources if x.form == source.form]
            self.sources[source._replace(attack=unique(source.attack, taken))] = entry

    def untrained(self) -> list[str]:
        """Names the learners that stopped at their best constant, for the threat model."""
        stopped = [
            source.attack
            for source, entry in self.sources.items()
            if (curve := self.curves.get(entry, {}).get("checkpoints")) and not any(curve.steps)
        ]
        phrase = "learning more than a constant where the best one did little harm"
        return [f"{phrase} ({', '.join(stopped)})"] if stopped else []


@dataclass(frozen=True, kw_only=True)
class AttackSources:
    """Makes the attackers that a search tries besides the known ones.

    full: whether to try every source. If not, one learner is trained for each defence.
    forms, most_fitted, fitted_matching: as in `Suite`, for a full search.
    occasion: salts that learner's seed, so that each evaluation trains its own attacker.
    """

    experiment: Experiment
    full: bool
    occasion: str | int
    forms: Sequence[NewForm]
    most_fitted: int | None
    fitted_matching: str | None

    @classmethod
    def of(cls, experiment: Experiment, suite: Suite | None, occasion: str | int = 0) -> Self:
        """Returns the sources of a suite, or with None those of the basic search."""
        limits = suite or Suite()
        return cls(
            experiment=experiment,
            full=suite is not None,
            occasion=occasion,
            forms=limits.forms,
            most_fitted=limits.most_fitted,
            fitted_matching=limits.fitted_matching,
        )

    def gather(
        self,
        runner: JobRunner,
        stage: str,
        defences: Mapping[str, Mixture],
        known: Sequence[Entry],
        bars: Callable[[Mapping[str, Lineup]], Mapping[str, float]],
        trained: Mapping[str, Mapping[tuple[str, str], Response]],
    ) -> dict[str, Lineup]:
        """Returns each defence's attackers.

        Learned and exact attackers meet every defence, and fitted and tuned ones only their own.

        bars: is given the attackers that need no training, and returns `ResponseSpec.bar`s.
        trained: `Lineup.responses` for the defences that an earlier search has trained against.
        """
        game, names = self.experiment.game, _Names(known)
        own = [
            names.entry(x.label, x)
            for x in (game.passive(), *game.yardsticks(Side.ATTACKER))
            if x is not None
        ]
        if self.full:
            own += [names.entry(x.label, x) for x in game.opening(Side.ATTACKER)]
        everyones = list(dict.fromkeys([*known, *own]))
        lineups = {name: Lineup(entrants=list(everyones)) for name in defences}

        scripts = {name: self.scripts(defence) for name, defence in defences.items()}
        for name, lineup in lineups.items():
            for source, script in scripts[name].items():
                if source.form == "fitted":
                    lineup.add(names.made_for(name, script.usual), source)
                else:
                    lineup.add(names.entry(source.attack, script.usual), source)
                lineup.challenged |= source.form == "fitted"
            if not any(x.form == "usual" for x in lineup.sources):
                for entry in dict.fromkeys(own):
                    lineup.add(entry, Source(entry.name, "usual"))

        untrained = {name: x for name, x in lineups.items() if name not in trained}
        responses = self._train(runner, stage, defences, scripts, bars(untrained), trained)
        for (name, source), response in responses.items():
            lineups[name].challenged = True
            lineups[name].responses[source.attack, source.form] = response
            if source.form == "tuned":
                lineups[name].add(names.made_for(name, response.strategy), source)
                continue
            for place, strategy in enumerate(dict.fromkeys(response.strategies)):
                attack = f"{source.attack}-constant" if place else source.attack
                entry = names.made_for(name, strategy)
                _share(lineups, name, entry, Source(attack, "learned"))
                if not place:
                    lineups[name].curves[entry] = response.curves
        if isinstance(game, ExactGame):
            for name, defence in defences.items():
                best = game.best_response(Side.ATTACKER, defence, spiteful=True)
                _share(lineups, name, names.entry(f"exact-{name}", best), Source("exact", "fitted"))
                lineups[name].challenged = True

        for lineup in lineups.values():
            for entry in everyones:
                if entry not in lineup.sources.values():
                    lineup.add(entry, Source(entry.name, "known"))
        return lineups

    def scripts(self, defence: Mixture) -> dict[Source, ScriptedAttack]:
        """Returns the game's scripted attacks, and those that it fits to this defence."""
        game = self.experiment.game
        if not self.full or not isinstance(game, Auditable):
            return {}
        made: dict[Form, Sequence[ScriptedAttack]] = {
            "usual": game.scripted_attacks(),
            "fitted": self._fitted(game, defence)[0][: self.most_fitted],
        }
        labelled = _by_label((x.usual.label, (form, x)) for form in made for x in made[form])
        return {Source(name, form): x for name, (form, x) in labelled.items() if form in self.forms}

    def training(
        self, defence: Mixture, scripts: Mapping[Source, ScriptedAttack]
    ) -> dict[Source, tuple[Oracle, Control | None]]:
        """Returns what to learn and to tune against one defence, with the longest jobs first."""
        wanted: dict[Source, tuple[Oracle, Control | None]] = {}
        learner, tuner = self.experiment.oracles.get(Side.ATTACKER), self.experiment.tuner
        if learner is not None and "learned" in self.forms:
            controls = filter(learner.supports, self._controls) if self.full else ()
            for label, control in _by_label((x.label, x) for x in controls).items():
                wanted[Source(label, "learned")] = learner, control.against(defence)
            wanted = wanted or {Source("response", "learned"): (learner, None)}
        if tuner is not None and "tuned" in self.forms:
            for source, attack in reversed(list(scripts.items())):
                if attack.strength is not None:
                    wanted[Source(source.attack, "tuned")] = tuner, attack.strength.against(defence)
        return wanted

    def missing(self, defence: Mixture) -> list[str]:
        """Names the sources of a full search that this search lacks, for the threat model."""
        experiment, game, missing = self.experiment, self.experiment.game, []
        if isinstance(game, ExactGame) or not game.takes_part(Side.ATTACKER):
            return []
        if experiment.attacker is None and self._controls and "learned" in self.forms:
            missing.append("learned attackers (Experiment.attacker is None)")
        if not self.full and isinstance(game, Auditable):
            missing.append("the game's scripted, tuned and fitted attacks")
        tunable = "tuned" in self.forms and any(x.strength for x in self.scripts(defence).values())
        if experiment.tuner is None and tunable:
            missing.append("tuned strengths (Experiment.tuner is None)")
        possible = get_args(NewForm) if isinstance(game, Auditable) else ("learned",)
        missing += [f"{x} attacks (not in Suite.forms)" for x in possible if x not in self.forms]
        if self.most_fitted is not None:
            missing.append(f"fitted attacks after the first {self.most_fitted} (Suite.most_fitted)")
        if isinstance(game, Auditable) and (names := ", ".join(self._fitted(game, defence)[1])):
            missing.append(f"the fitted attacks {names} (Suite.fitted_matching)")
        return missing

    def unlearned(self) -> list[str]:
        """Names the controls that get no learner of their own, for the threat model."""
        learner = self.experiment.oracles.get(Side.ATTACKER)
        if learner is None or isinstance(self.experiment.game, ExactGame):
            return []
        supported = [x for x in self._controls if learner.supports(x)]
        others = dict.fromkeys(x.label for x in self._controls if x not in supported)
        phrases = []
        if supported and others:
            oracle = learner.kind or type(learner).__name__
            phrases.append(f"learners for controls that {oracle} cannot play ({', '.join(others)})")
        if len(supported) > 1 and not self.full:
            phrases.append("a separate learner for each control")
        return phrases

    def _fitted(self, game: Auditable, defence: Mixture) -> tuple[list[ScriptedAttack], list[str]]:
        """Returns the fitted attacks that `fitted_matching` admits, and the others' names."""
        attacks, pattern = game.fitted_attacks(defence.simplest), self.fitted_matching
        if pattern is None:
            return list(attacks), []
        others = [x.usual.label for x in attacks if not re.fullmatch(pattern, x.usual.label)]
        if len(others) == len(attacks):
            raise UserError(
                f"Suite.fitted_matching = {pattern!r} matches no fitted attack. "
                f"The game has {', '.join(others) or 'none'}."
            )
        return [x for x in attacks if x.usual.label not in others], others

    @property
    def _controls(self) -> list[Control]:
        return list(dict.fromkeys(self.experiment.game.controls(Side.ATTACKER)))

    def _train(
        self,
        runner: JobRunner,
        stage: str,
        defences: Mapping[str, Mixture],
        scripts: Mapping[str, Mapping[Source, ScriptedAttack]],
        bars: Mapping[str, float],
        trained: Mapping[str, Mapping[tuple[str, str], Response]],
    ) -> dict[tuple[str, Source], Response]:
        jobs = {}
        for name, defence in defences.items():
            for source, (oracle, control) in self.training(defence, scripts[name]).items():
                what = f"{source.form} {source.attack} attack" if self.full else "new attacker"
                salt = ("search", *source) if self.full else ("final", self.occasion, name)
                jobs[name, source] = Train(
                    name=f"the {what} against the {name} defence",
                    oracle=oracle,
                    side=Side.ATTACKER,
                    opponent=defence,
                    seed=derive(self.experiment.seed, *salt),
                    spiteful=True,
                    control=control,
                    bar=bars.get(name, -math.inf),
                )
        learners_first = sorted(jobs, key=lambda key: key[1].form != "learned")
        found = {(x, y): trained[x][y] for x, y in jobs if y in trained.get(x, {})}
        new = {x: jobs[x] for x in learners_first if x not in found}
        found |= runner.train(f"{stage}: training new attackers", new)
        return {x: found[x] for x in learners_first}


class _Names:
    """Gives equal attackers one entry, and different ones different names."""

    def __init__(self, known: Iterable[Entry]) -> None:
        self._everyone = Population(known)

    def entry(self, name: str, strategy: Strategy) -> Entry:
        self._everyone = self._everyone.including(Side.ATTACKER, name, strategy)
        return self._everyone.entry(Side.ATTACKER, strategy)

    def made_for(self, defence: str, strategy: Strategy) -> Entry:
        """Returns the entry of an attacker that was made for the defence of this name."""
        self._everyone = self._everyone.naming(Side.ATTACKER, strategy, f"vs-{slug(defence)}")
        return self._everyone.entry(Side.ATTACKER, strategy)


def _share(lineups: Mapping[str, Lineup], made_for: str, entry: Entry, source: Source) -> None:
    """Adds an attacker to every lineup, with its source only in that of the defence it is for."""
    for name, lineup in lineups.items():
        lineup.add(entry, source if name == made_for else None)


def _by_label(items: Iterable[tuple[str, Item]]) -> dict[str, Item]:
    """Returns the items by label. A repeated label gets a number, so that no attack is lost."""
    labelled: dict[str, Item] = {}
    for label, item in items:
        labelled[unique(label, labelled)] = item
    return labelled
