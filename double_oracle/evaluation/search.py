"""The one search for a worst case, behind a final evaluation, `audit`, `evaluate` and studies."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from double_oracle.base.arrays import Floats
from double_oracle.base.sides import Side
from double_oracle.core.game import AttackTraits, Auditable, ExactGame
from double_oracle.core.mixture import Mixture
from double_oracle.core.population import Entry
from double_oracle.evaluation import caveats
from double_oracle.evaluation.attackers import AttackSources, Lineup
from double_oracle.evaluation.families import families
from double_oracle.evaluation.matchups import MatchupEvaluator, Measurement, Pair
from double_oracle.evaluation.memory import SearchMemory
from double_oracle.evaluation.race import Ranking, Schedule, Stage, race
from double_oracle.psro.experiment import Experiment, Suite
from double_oracle.psro.runner import JobRunner
from double_oracle.results.audits import Detail
from double_oracle.results.record import (
    BASIC_SUITE,
    Caveat,
    Curve,
    FloorResult,
    ThreatModel,
    floor_attacker,
)

# The full search of a game that brings no attacks of its own.
GENERIC_SUITE = "generic-1"
# A suite whose race cannot reach so many episodes is named "reduced".
_FULL_RACE = 16
# The worst attacker's rivals play this share of its held-out episodes.
RIVALS_SHARE = 1 / 6
_ANY_GAME = ThreatModel(
    description="The attacker may play any strategy that the game allows it. It knows the "
    "defender's mixture, but not which member is drawn."
)


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What the search found about one defence.

    order: the attackers as the race ranked them, the most harmful first.
    measured: the attackers that played held-out episodes.
    usual_worst: the worst of the attacks in their usual form. Only a search with a table has it.
    curves: the learning curves of the most harmful learned attacker.
    means: the defender's mean payoff against each attacker in the race.
    """

    lineup: Lineup
    order: Sequence[Entry]
    measured: Mapping[Entry, Measurement]
    worst: Entry
    passive: Entry | None
    usual_worst: Entry | None
    curves: Mapping[str, Curve]
    means: Sequence[float]
    threat_model: ThreatModel
    warnings: tuple[Caveat, ...]


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The result of a search.

    suite: its name and version.
    challengers: the new attackers that are worth trying again in a later search.
    payoffs: both players' payoffs in everything that was played, as arrays [2, episodes].
    """

    defences: Mapping[str, Finding]
    suite: str
    floor: FloorResult | None
    challengers: Sequence[Entry]
    payoffs: Sequence[Floats]


class Scouted(NamedTuple):
    """The attackers on one defence, the worst first, and the defender's payoff against that one."""

    lineup: Lineup
    order: Sequence[Entry]
    payoff: float


@dataclass(frozen=True, kw_only=True)
class AttackSearch:
    """Searches for worst cases. Attackers are trained, chosen and reported on separate episodes.

    suite: None is the basic search, which has fewer sources and a race of two stages.
    stage: begins the name of each batch of jobs.
    epoch: salts the seeds of the basic search. Those of a suite follow from the experiment's alone,
        so that every command meets the same episodes.
    memory: the work of earlier searches, which is not repeated. `scout` adds to it.
    """

    experiment: Experiment
    runner: JobRunner
    suite: Suite | None
    stage: str
    epoch: int = 0
    memory: SearchMemory = field(default_factory=SearchMemory)

    def scout(
        self, name: str, defence: Mixture, known: Sequence[Entry], *, complete: bool = True
    ) -> Scouted:
        """Ranks the attackers on a defence. It never plays held-out data, even in a shifted game.

        complete: whether this is the experiment's own search, whose training a later one may reuse.
        """
        log = self.memory.recall(defence)
        evaluator, schedule, lineups = self._prepare({name: defence}, known, held_out=False)
        lineup = lineups[name]
        (ranking,) = race(schedule, [[(name, x) for x in lineup.entrants]], evaluator.validate)
        responses = lineup.responses if complete else log.responses
        cautions = tuple(sorted(evaluator.cautions[name]))
        self.memory.note(
            log.replace(responses=responses, payoffs=evaluator.raced[name], cautions=cautions)
        )
        payoff = float(ranking.payoffs[ranking.order[0]].mean())
        return Scouted(lineup, [entry for _, entry in ranking.order], payoff)

    def run(
        self, defences: Mapping[str, Mixture], known: Sequence[Entry], *, detail: Detail = "brief"
    ) -> Findings:
        """Finds and measures the attacker that leaves each defence the least.

        known: attackers to try besides the search's own.
        detail: with more than "brief", the worst usual attack is measured in full too.
        """
        searched_as = {
            name: next(x for x in defences if defences[x] == defence) if self.suite else name
            for name, defence in defences.items()
        }
        defences = {name: defences[name] for name in searched_as.values()}
        shifted = self.experiment.game.shifted
        evaluator, schedule, lineups = self._prepare(defences, known, held_out=shifted)

        fields = {(name, "all"): x.entrants for name, x in lineups.items()}
        if detail != "brief":
            for name, lineup in lineups.items():
                usual = (x for source, x in lineup.sources.items() if source.form == "usual")
                fields[name, "usual"] = list(dict.fromkeys(usual))
        pairs = [[(name, x) for x in entrants] for (name, _), entrants in fields.items()]
        rankings = dict(zip(fields, race(schedule, pairs, evaluator.validate), strict=True))
        winners = {key: ranking.order[0][1] for key, ranking in rankings.items()}

        episodes: dict[Pair, int] = {}
        for name in defences:
            usual_worst = winners.get((name, "usual"))
            episodes |= self._to_measure(schedule, rankings[name, "all"], usual_worst)
            if detail == "full":
                sources, order = lineups[name].sources, [x for _, x in rankings[name, "all"].order]
                leaders = families(self.experiment.game, sources, order).values()
                keys = {(x.attack, x.form) for x in leaders}
                final = self.experiment.final_episodes
                episodes |= {(name, x): final for key, x in sources.items() if key in keys}
        measured = evaluator.report(episodes)
        floor = self._floor(evaluator)

        findings = {
            name: self._finding(
                defences[name],
                lineups[name],
                rankings[name, "all"],
                {entry: x for (defence, entry), x in measured.items() if defence == name},
                winners.get((name, "usual")),
                floor,
                evaluator.cautions[name],
            )
            for name in defences
        }
        return Findings(
            defences={name: findings[first] for name, first in searched_as.items()},
            suite=self._name(defences),
            floor=floor,
            challengers=[x for x in self._worth_keeping(findings) if x not in known],
            payoffs=evaluator.seen,
        )

    def measure(self, name: str, defence: Mixture, attackers: Sequence[Entry]) -> list[Measurement]:
        """Plays given attackers on the held-out episodes of a search, without any search."""
        episodes = {(name, x): self.experiment.final_episodes for x in attackers}
        measured = self._evaluator({name: defence}).report(episodes)
        return [measured[name, x] for x in attackers]

    @functools.cached_property
    def _sources(self) -> AttackSources:
        return AttackSources.of(self.experiment, self.suite, self.epoch)

    def _prepare(
        self, defences: Mapping[str, Mixture], known: Sequence[Entry], *, held_out: bool
    ) -> tuple[MatchupEvaluator, Schedule, dict[str, Lineup]]:
        """Gathers the attackers for a race, which `held_out` puts on the test data."""
        logs = {name: self.memory.recall(x) for name, x in defences.items()}
        defences = {name: x.defence for name, x in logs.items()}
        evaluator = replace(
            self._evaluator(defences),
            races_held_out=held_out,
            raced={name: {} if held_out else dict(x.payoffs) for name, x in logs.items()},
            cautions={name: set(x.cautions) for name, x in logs.items()},
        )
        schedule = self._schedule(defences)
        bars = functools.partial(self._bars, evaluator, schedule.stages[0])
        trained = {name: x.responses for name, x in logs.items() if x.responses is not None}
        lineups = self._sources.gather(self.runner, self.stage, defences, known, bars, trained)
        return evaluator, schedule, lineups

    def _evaluator(self, defences: Mapping[str, Mixture]) -> MatchupEvaluator:
        # Attackers differ in cost, and small jobs keep one slow attacker from idling a worker.
        batch = self.experiment.game.batch_size
        return MatchupEvaluator(
            experiment=self.experiment,
            runner=self.runner,
            defences=defences,
            occasion="search" if self.suite else self.epoch,
            stage=self.stage,
            job_episodes=min(batch, max(8, batch // 4)) if self.suite else None,
        )

    def _schedule(self, defences: Mapping[str, Mixture]) -> Schedule:
        if self.suite is None:
            return Schedule.basic(self.experiment)
        members = max(len(x.members) for x in defences.values())
        return Schedule.doubling(self.experiment, self.suite, members)

    def _bars(
        self, evaluator: MatchupEvaluator, first: Stage, lineups: Mapping[str, Lineup]
    ) -> dict[str, float]:
        """Returns, by defence, the score above which an attack is worth tuning or learning."""
        game = self.experiment.game
        if self.suite is None or not self.suite.promise or not isinstance(game, Auditable):
            return {}
        pairs = [(name, x) for name, lineup in lineups.items() for x in lineup.entrants]
        played = evaluator.validate(first._replace(title="trying the game's attacks"), pairs)
        bars = {}
        for name, lineup in lineups.items():
            if (passive := self._passive(lineup.entrants)) is not None:
                unattacked = float(played[name, passive].mean())
                harm = unattacked - min(float(played[name, x].mean()) for x in lineup.entrants)
                bars[name] = self.suite.promise * harm - unattacked
        return bars

    def _to_measure(
        self, schedule: Schedule, ranking: Ranking[Pair], usual_worst: Entry | None
    ) -> dict[Pair, int]:
        """Returns how many held-out episodes each attacker of one defence plays."""
        name, order = ranking.order[0][0], [entry for _, entry in ranking.order]
        final = self.experiment.final_episodes
        main = (self._passive(order), order[0], usual_worst)
        episodes = {x: final for x in main if x is not None}
        if self.suite is not None:
            few = min(len(schedule.stages[0].episodes), final)
            for rival in (*order[: schedule.finalists], *self._best_equipped(order)):
                if rival is not None:
                    episodes.setdefault(rival, max(round(RIVALS_SHARE * final), few))
            if usual_worst is not None:
                episodes |= {x: few for x in order if x not in episodes}
        return {(name, entry): count for entry, count in episodes.items()}

    def _passive(self, attackers: Sequence[Entry]) -> Entry | None:
        passive = self.experiment.game.passive()
        return next((x for x in attackers if x.strategy == passive), None)

    def _best_equipped(self, order: Sequence[Entry]) -> tuple[Entry | None, Entry | None]:
        """Returns the most harmful informed attacker, and the most harmful fitted one."""
        game = self.experiment.game
        if not isinstance(game, Auditable):
            return None, None

        def first(has: Callable[[AttackTraits], bool]) -> Entry | None:
            return next((x for x in order if has(game.traits(x.strategy))), None)

        return first(lambda traits: traits.informed), first(lambda traits: traits.fitted)

    def _floor(self, evaluator: MatchupEvaluator) -> FloorResult | None:
        game = self.experiment.game
        if not isinstance(game, Auditable) or (floor := game.floor()) is None:
            return None
        chosen = game.floor_attacker()
        met = chosen or game.opening(Side.ATTACKER)[0]
        return FloorResult(
            matchup=evaluator.floor(floor, Entry(side=Side.ATTACKER, name=met.label, strategy=met)),
            attacked=chosen is not None and chosen != game.passive(),
        )

    def _finding(
        self,
        defence: Mixture,
        lineup: Lineup,
        ranking: Ranking[Pair],
        measured: Mapping[Entry, Measurement],
        usual_worst: Entry | None,
        floor: FloorResult | None,
        cautions: set[str],
    ) -> Finding:
        game, order = self.experiment.game, [entry for _, entry in ranking.order]
        means = [float(x.mean()) for x in ranking.payoffs.values()]
        learners = {x: ranking.behind((name, x)) for name, x in ranking.order if x in lineup.curves}
        model = game.threat_model(defence.simplest) if isinstance(game, Auditable) else _ANY_GAME
        left_out = (
            *self._sources.missing(defence),
            *self._sources.unlearned(),
            *lineup.untrained(),
        )
        spread = max(means) - min(means)
        return Finding(
            lineup=lineup,
            order=order,
            measured=measured,
            worst=order[0],
            passive=self._passive(order),
            usual_worst=usual_worst,
            curves=next((lineup.curves[x] for x in learners), {}),
            means=means,
            threat_model=model.replace(not_tried=(*model.not_tried, *left_out)),
            warnings=(
                *(Caveat(code="from_the_game", message=x) for x in sorted(cautions)),
                *self._warnings(order, measured, lineup, learners, floor, spread),
            ),
        )

    def _warnings(
        self,
        order: Sequence[Entry],
        measured: Mapping[Entry, Measurement],
        lineup: Lineup,
        learners: Mapping[Entry, float],
        floor: FloorResult | None,
        spread: float,
    ) -> tuple[Caveat, ...]:
        """Returns the warnings about a worst case. learners: how far each is behind the worst."""
        game, worst = self.experiment.game, measured[order[0]]
        payoff, rivals = worst.matchup.payoff, [x for x in measured.values() if x is not worst]
        unattacked, informed, fitted = (
            None if x is None else measured.get(x)
            for x in (self._passive(order), *self._best_equipped(order))
        )
        level = floor.matchup.payoff if floor else None
        found = [caveats.no_better_than_floor(payoff, level, floor_attacker(floor))]
        # An exact game's worst case is proven, so nothing can be wrong with the search for it.
        if not isinstance(game, ExactGame) and game.takes_part(Side.ATTACKER):
            if self.suite is None and isinstance(game, Auditable):
                found.insert(0, caveats.suite_not_tried(game.suite_name))
            improving = (
                caveats.still_improving(x.name, lineup.curves[x], behind, payoff, spread)
                for x, behind in learners.items()
            )
            found += [
                caveats.no_effect(worst, unattacked),
                caveats.not_the_worst(worst, rivals, spread),
                caveats.strength_at_limit(worst.matchup, order[0].strategy.limits_reached()),
                next(filter(None, improving), None),
                caveats.less_knowledge_did_more(worst, informed, spread),
                caveats.black_box_did_more(worst, fitted, spread),
            ]
        return tuple(filter(None, found))

    def _worth_keeping(self, findings: Mapping[str, Finding]) -> list[Entry]:
        """Returns the new attackers to save. A suite remakes the others, which slow a race."""
        kept: list[Entry] = []
        for found in findings.values():
            kept += (*found.lineup.curves, found.worst) if self.suite else found.lineup.entrants
        game = self.experiment.game
        own = (game.passive(), *game.yardsticks(Side.ATTACKER))
        return [x for x in dict.fromkeys(kept) if x.strategy not in own]

    def _name(self, defences: Mapping[str, Mixture]) -> str:
        experiment, game, suite, usual = self.experiment, self.experiment.game, self.suite, Suite()
        if suite is None:
            return BASIC_SUITE
        name = game.suite_name if isinstance(game, Auditable) else GENERIC_SUITE
        smaller = (
            suite.first_episodes < usual.first_episodes
            or suite.survivors < usual.survivors
            or suite.promise > usual.promise
            or suite.confidence < usual.confidence
            or suite.finalists < usual.finalists
            or Schedule.doubling(experiment, suite).stages[-1].episodes.stop < _FULL_RACE
        )
        reduced = smaller or any(map(self._sources.missing, defences.values()))
        return f"{name}-reduced" if reduced and not isinstance(game, ExactGame) else name
