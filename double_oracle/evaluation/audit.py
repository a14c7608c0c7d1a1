"""One defence's worst case, with a table of every attack that the search tried."""

from collections import Counter
from collections.abc import Sequence

from double_oracle.base.sides import Side
from double_oracle.core.game import Auditable
from double_oracle.core.mixture import Mixture
from double_oracle.core.population import Entry
from double_oracle.core.strategy import Strategy
from double_oracle.evaluation.families import families
from double_oracle.evaluation.matchups import Measurement
from double_oracle.evaluation.search import AttackSearch
from double_oracle.psro.experiment import Experiment, Suite
from double_oracle.psro.runner import JobRunner
from double_oracle.results.audits import Audit, Detail
from double_oracle.results.statistics import has_constant_sum


def audit(
    experiment: Experiment,
    runner: JobRunner,
    defence: Entry,
    known: Sequence[Entry] = (),
    *,
    detail: Detail = "table",
) -> tuple[Audit, Entry]:
    """Returns the result and the worst attacker. It uses a suite even if the experiment has none.

    Every defence meets the same episodes, so that audits compare well with each other.

    known: further attackers to try, such as those of the run that found the defence. The game's
        opening attackers are always among them.
    """
    game, name, mixture = experiment.game, defence.name, _as_mixture(defence.strategy)
    findings = _search(experiment, runner, name).run({name: mixture}, known, detail=detail)
    found = findings.defences[name]
    sources = {source: x for source, x in found.lineup.sources.items() if x in found.measured}

    attacks: dict[str, dict[str, Measurement]] = {}
    for (attack, form), entry in sources.items():
        attacks.setdefault(attack, {})[form] = found.measured[entry]
    main = {"unattacked": found.passive, "worst_case": found.worst}
    first_forms = {x: source.form for source, x in reversed(found.lineup.sources.items())}
    first_forms.pop(found.passive, None)  # type: ignore[arg-type]
    return Audit(
        defence=defence.member,
        attacks={x: {form: y.matchup for form, y in forms.items()} for x, forms in attacks.items()},
        episodes={source: found.measured[x].episodes for source, x in sources.items()},
        final_episodes=experiment.final_episodes,
        families=families(game, sources, found.order),
        unattacked=found.measured[found.passive].matchup if found.passive else None,
        usual_worst=found.measured[found.usual_worst].matchup if found.usual_worst else None,
        worst_case=found.measured[found.worst].matchup,
        strata={key: tuple(found.measured[x].strata) for key, x in main.items() if x},
        weights=mixture.weights,
        tried=dict(Counter(first_forms.values())),
        suite=findings.suite,
        floor=findings.floor.matchup.payoff if findings.floor else None,
        floor_result=findings.floor,
        payoff_parts=tuple(game.payoff_parts),
        threat_model=found.threat_model,
        warnings=found.warnings,
        general_sum=not has_constant_sum(findings.payoffs),
        setting=game.describe_setting() if isinstance(game, Auditable) else "",
        raced_on="test" if game.shifted else None if game.held_out() is game else "validation",
    ), found.worst


def replay(
    experiment: Experiment, runner: JobRunner, defence: Entry, attackers: Sequence[Entry]
) -> list[Measurement]:
    """Plays the attackers on the held-out episodes behind an audit's main figures."""
    search = _search(experiment, runner, defence.name)
    return search.measure(defence.name, _as_mixture(defence.strategy), attackers)


def _search(experiment: Experiment, runner: JobRunner, stage: str) -> AttackSearch:
    suite = experiment.suite or Suite()
    return AttackSearch(experiment=experiment, runner=runner, suite=suite, stage=stage)


def _as_mixture(defence: Strategy) -> Mixture:
    return defence if isinstance(defence, Mixture) else Mixture.of(Side.DEFENDER, [defence], [1])
