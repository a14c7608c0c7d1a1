"""Groups a search's attackers into families, which are the columns of an audit's table."""

from collections.abc import Mapping, Sequence

from double_oracle.base.wording import as_title
from double_oracle.core.game import AttackTraits, Auditable, Game
from double_oracle.core.population import Entry
from double_oracle.core.strategy import Strategy
from double_oracle.evaluation.attackers import Source
from double_oracle.results.audits import Family

_LEARNED = "Learned"
_PLAIN = AttackTraits(fitted=False, informed=False)


def families(
    game: Game, sources: Mapping[Source, Entry], order: Sequence[Entry]
) -> dict[str, Family]:
    """Returns each family's first member in the race's `order`, since a noisy minimum is biased."""
    found: dict[str, Family] = {}
    for source, entry in sorted(sources.items(), key=lambda x: order.index(x[1])):
        if entry.strategy == game.passive():
            continue
        adaptive = _traits(game, entry.strategy).fitted or source.form in ("fitted", "learned")
        family = Family(attack=source.attack, form=source.form, adaptive=adaptive)
        found.setdefault(family_name(game, source, entry.strategy), family)
    return found


def family_name(game: Game, source: Source, attacker: Strategy) -> str:
    if source.form == "learned":
        return _LEARNED
    return _traits(game, attacker).family or as_title(source.attack)


def _traits(game: Game, attacker: Strategy) -> AttackTraits:
    return game.traits(attacker) if isinstance(game, Auditable) else _PLAIN
