"""Groups a search's attackers into families, which are the columns of an audit's table."""

from collections.abc import Mapping, Sequence

from double_oracle.base.wording import as_title
from double_oracle.core.game import AttackTraits, Auditable, Game
from double_oracle.core.population import Entry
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
        traits = game.traits(entry.strategy) if isinstance(game, Auditable) else _PLAIN
        name = _LEARNED if source.form == "learned" else traits.family or as_title(source.attack)
        adaptive = traits.fitted or source.form in ("fitted", "learned")
        found.setdefault(name, Family(attack=source.attack, form=source.form, adaptive=adaptive))
    return found
