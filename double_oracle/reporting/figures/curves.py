"""Worst cases against a swept setting, as lines with bands, for audits and for studies."""

import itertools
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from double_oracle.base.wording import capitalised
from double_oracle.reporting import formatting
from double_oracle.reporting.figures import drawing
from double_oracle.reporting.formatting import Number
from double_oracle.results.record import Estimate
from double_oracle.store.study_plan import Point

FLOOR = "Floor"
# So many lines of several contexts share a chart. With more, each context has its own.
_MOST_TOGETHER = 6
# Marks tell the lines apart in print without colour.
_MARKS = "os^DvP<X>"
# Values that span more than this ratio get a logarithmic axis.
_LOGARITHMIC = 50


class Mark(NamedTuple):
    """One series' value at one point."""

    series: str
    point: Point
    value: Estimate


class Curves(NamedTuple):
    """The content of one chart.

    setting: the one on the x axis.
    context: the values of the other swept settings in words, if all the lines share them.
    lines, floors: each one's marks, by its label.
    """

    setting: str
    context: str
    lines: Mapping[str, Sequence[Mark]]
    floors: Mapping[str, Sequence[Mark]]


def is_numeric(points: Iterable[Point], setting: str) -> bool:
    values = (formatting.swept_value(x.values[setting]) for x in points)
    return all(isinstance(x, Number) and not isinstance(x.value, bool) for x in values)


def charts(marks: Sequence[Mark], setting: str) -> Iterator[Curves]:
    """Yields the charts against one setting, unless it has only one value."""
    if len({x.point.values[setting] for x in marks}) < 2:
        return
    together = _curves(marks, setting, "")
    contexts = dict.fromkeys(formatting.point_label(x.point, but=setting) for x in marks)
    if len(together.lines) <= _MOST_TOGETHER or len(contexts) == 1:
        yield together
        return
    for context in contexts:
        own = [x for x in marks if formatting.point_label(x.point, but=setting) == context]
        yield _curves(own, setting, context)


def draw(curves: Curves, payoff_name: str, suite: str) -> Figure:
    everything = [x for marks in (*curves.lines.values(), *curves.floors.values()) for x in marks]
    texts = {x.point.values[curves.setting]: x.point.in_words(curves.setting) for x in everything}
    numeric = is_numeric((x.point for x in everything), curves.setting)
    places = {text: float(text) if numeric else place for place, text in enumerate(texts)}
    labels = [drawing.label(x, 72) for x in (*curves.lines, *curves.floors)]
    columns = max(1, min(3, 80 // (max(map(len, labels)) + 6)))
    figure = drawing.figure(4.6, 2.6 + 0.17 * -(-len(labels) // columns))
    axes = figure.subplots()

    colours = [x for x in drawing.COLOURS if x != drawing.FLOOR]
    looks = [
        {"color": colour, "marker": mark, "markersize": 4, "linestyle": "-" if numeric else ":"}
        for _, colour, mark in zip(curves.lines, itertools.cycle(colours), itertools.cycle(_MARKS))
    ]
    dashes = itertools.cycle(("--", ":", "-."))
    looks += [
        {"color": "0.25", "linestyle": x} for _, x in zip(curves.floors, dashes, strict=False)
    ]
    handles = []
    for marks, look in zip((*curves.lines.values(), *curves.floors.values()), looks, strict=True):
        ordered = sorted(marks, key=lambda x: places[x.point.values[curves.setting]])
        xs = [places[x.point.values[curves.setting]] for x in ordered]
        means, lows, highs = zip(
            *((x.value.mean, x.value.low, x.value.high) for x in ordered), strict=True
        )
        handles += axes.plot(xs, means, linewidth=1.3, **look)  # type: ignore[arg-type]
        axes.fill_between(xs, lows, highs, color=look["color"], alpha=0.13, linewidth=0)

    # Few seeds give bands so wide that the lines would be squashed if all of them were shown.
    least, most = (f(x.value.mean for x in everything) for f in (min, max))
    if room := (most - least) / 4:
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, least - room), min(top, most + room))
    if numeric and 0 < _LOGARITHMIC * min(places.values()) < max(places.values()):
        axes.set_xscale("log")
        axes.minorticks_off()
    if len(places) <= 8 or not numeric:
        ticks = (textwrap.fill(drawing.label(x, 40), 16) for _, x in texts.values())
        axes.set_xticks(list(places.values()), list(ticks))
    axes.set_xlabel(capitalised(drawing.label(next(iter(texts.values()))[0], 70)))
    axes.set_ylabel(textwrap.fill(f"Worst-case {drawing.label(payoff_name, 60)}", 36))
    axes.set_title(f"Attack suite {drawing.label(suite, 44)}", loc="right", fontsize="small")
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, handlelength=2)
    return figure


def _curves(marks: Sequence[Mark], setting: str, context: str) -> Curves:
    lines, floors = ([x for x in marks if (x.series == FLOOR) == floor] for floor in (False, True))
    return Curves(setting, context, _lines(lines, setting), _lines(floors, setting))


def _lines(marks: Sequence[Mark], setting: str) -> dict[str, list[Mark]]:
    """Groups the marks into lines. Lines that coincide become one, whose label names them all."""
    lines: dict[tuple[str, str], list[Mark]] = {}
    for mark in marks:
        lines.setdefault((mark.series, formatting.point_label(mark.point, but=setting)), []).append(
            mark
        )
    equal: dict[tuple[object, ...], list[tuple[str, str]]] = {}
    for key, own in lines.items():
        equal.setdefault(tuple((x.point.values[setting], x.value) for x in own), []).append(key)
    return {_label(keys, list(lines)): lines[keys[0]] for keys in equal.values()}


def _label(keys: Sequence[tuple[str, str]], every: Sequence[tuple[str, str]]) -> str:
    """Names coinciding lines, each a series in a context, by what tells them from the rest."""
    series, contexts = (list(dict.fromkeys(x)) for x in zip(*keys, strict=True))
    if len(keys) < len(series) * len(contexts):
        return " = ".join(", ".join(key) for key in keys)
    if len(contexts) == len({context for _, context in every}):
        return " = ".join(series)
    return f"{' = '.join(series)}, {' or '.join(contexts)}"
