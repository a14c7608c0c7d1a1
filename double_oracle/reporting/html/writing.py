"""Writes a report's folder."""

import io
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from PIL import Image

from double_oracle.base.errors import Caution, UserError
from double_oracle.base.folders import Folder, claim
from double_oracle.reporting import exports, formatting
from double_oracle.reporting.audits.results import by_point, shown_title
from double_oracle.reporting.figures import drawing
from double_oracle.reporting.html import page, tex
from double_oracle.reporting.html.audit_sections import audit_blocks
from double_oracle.reporting.html.page import Block, Chart, Folded, Heading, Paragraph, Sheet, Still
from double_oracle.reporting.html.sections import overview, run_blocks, study_blocks
from double_oracle.reporting.studies.results import Group, groups_of
from double_oracle.store.audit_plan import AuditPlan, is_audit, read_results
from double_oracle.store.manifest import last_epoch, read_run
from double_oracle.store.study_members import read_members
from double_oracle.store.study_plan import Point, is_study

PAGE, DOCUMENT = "report.html", "report.tex"
# Without dates and random ids, the same runs give the same bytes.
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
# Each file that could go into a paper alone says if it must not.
_QUICK, _UNFINISHED = "Made with --quick: do not quote.", "Unfinished: do not quote."
_RESUME = "Continue it with audit --resume."

Sources = str | Path | Sequence[str | Path]


class _Rendered(NamedTuple):
    """A block in both forms. The document leaves out what the page folds away."""

    html: str
    latex: str = ""


def write_report(
    sources: Sources,
    out: str | Path,
    *,
    baseline: str | None = None,
    without: str | Sequence[str] = (),
) -> Path:
    """Writes a new folder `out` about these runs, studies and audits, and returns its page's path.

    baseline: the audited defence with which the others are compared. None is the first.
    without: audited defences to leave out. Like the baseline, each is a title or a name.
    """
    with claim(Path(out).expanduser()) as folder:
        return write_report_in(
            folder, sources, baseline, [without] if isinstance(without, str) else without
        )


def write_report_in(
    out: Folder, sources: Sources, baseline: str | None = None, without: Sequence[str] = ()
) -> Path:
    """Does what `write_report` does, in a folder that is already claimed."""
    given = [sources] if isinstance(sources, str | Path) else sources
    paths = list({Path(x).expanduser().resolve(): Path(x).expanduser() for x in given}.values())
    if not paths:
        raise UserError("A report needs at least one run, study or audit.")
    if out.path.suffix.lower() in (".html", ".htm"):
        raise UserError(f"A report is a folder that holds {PAGE}. Give {out.path.with_suffix('')}.")
    runs: dict[str, list[Group]] = {}
    sections: dict[str, Iterable[Block]] = {}
    stamps: dict[str, str] = {}
    notices: list[str] = []
    for name, path in zip(_names(paths), paths, strict=True):
        if is_audit(path) or (path / "audit.json").is_file():
            plan = _plan_without(path, without)
            sections[name] = _audit_blocks(path, plan, baseline)
            stamps[name] = _QUICK if plan.quick else _UNFINISHED * bool(plan.unfinished)
            if plan.unfinished:
                left = formatting.count(plan.unfinished, "unfinished audit")
                notices.append(f"The report of {name} leaves out at least {left}. {_RESUME}")
            continue
        runs[name], problems = _read(path)
        notices += [f"The report of {name} leaves out {problem}" for problem in problems]
        stamps[name] = _QUICK * (first := runs[name][0].records[0]).quick
        sections[name] = study_blocks(runs[name]) if is_study(path) else run_blocks(first)
    if (baseline is not None or without) and len(runs) == len(paths):
        named = without[0] if baseline is None else baseline
        raise UserError(f"{named} should be one of an audit's defences, but no source is an audit.")
    for notice in notices:
        warnings.warn(notice, Caution, stacklevel=1)
    contents: dict[str, bytes] = {}
    with drawing.style():
        opening: list[Block] = [Paragraph(x, "warning") for x in notices]
        opening += overview(runs) if len(runs) > 1 else []
        parts = list(_rendered(opening, contents, "", max((stamps[x] for x in runs), default="")))
        for number, (name, blocks) in enumerate(sections.items(), start=1):
            plain = re.sub(r"[^A-Za-z0-9-]+", "-", name)[:40]
            prefix = f"{number}-{plain}-" if len(paths) > 1 else ""
            parts += _rendered([Heading(name, level=1), *blocks], contents, prefix, stamps[name])
    contents[DOCUMENT] = tex.document(x.latex for x in parts)
    latex = (x for name, x in contents.items() if name.endswith(".tex"))
    if foreign := " ".join(sorted(set[str]().union(*map(exports.foreign_to_pdflatex, latex)))[:8]):
        text = (
            f"pdflatex cannot set {foreign}. Use other names, or XeLaTeX with a font that has them."
        )
        warnings.warn(text, Caution, stacklevel=1)
    out.save(contents | {PAGE: page.page(", ".join(sections), (x.html for x in parts))})
    return out.path / PAGE


def _names(paths: Sequence[Path]) -> list[str]:
    """Names each source by the end of its path, since the rest is private to this machine."""
    whole = [path.resolve() for path in paths]
    if len({path.name for path in whole}) == len(whole):
        return [path.name for path in whole]
    common = os.path.commonpath([path.parent for path in whole])
    return [path.relative_to(common).as_posix() for path in whole]


def _read(path: Path) -> tuple[list[Group], list[str]]:
    """Reads a study, or a run as a study of one run. The texts name the runs that are left out."""
    if not is_study(path):
        last_epoch(path, record := read_run(path))
        return [Group(Point.of(1, {}, [0]), [record])], []
    members = read_members(path)
    problems = [f"{x.name}. {x.problem}" for x in members if x.problem]
    if len(problems) == len(members):
        raise UserError("\n".join([f"{path} has no run that can be reported:", *problems]))
    return groups_of(members), problems


def _plan_without(path: Path, without: Sequence[str]) -> AuditPlan:
    plan = AuditPlan.read(path)
    left_out = {_name_of(x, plan, path) for x in without}
    slots = {cell: [x for x in own if x.name not in left_out] for cell, own in plan.slots.items()}
    if left_out and not any(slots.values()):
        raise UserError(f"That would leave out every defence of {path}.")
    return plan.replace(slots=slots)


def _audit_blocks(path: Path, plan: AuditPlan, baseline: str | None) -> Iterator[Block]:
    if not (points := by_point(plan, read_results(path, plan))):
        raise UserError(f"{path} has no finished audit yet. {_RESUME}")
    titles = {x.name: x.title for at in points for x in at.defences}
    name = next(iter(titles)) if baseline is None else _name_of(baseline, plan, path)
    if name not in titles:
        raise UserError(f"The baseline {baseline} has no finished audit in {path} yet. {_RESUME}")
    return audit_blocks(plan, points, titles[name])


def _name_of(given: str, plan: AuditPlan, path: Path) -> str:
    """Returns the name of the defence that has this title or name, in any letter case."""
    slots = [x for own in plan.slots.values() for x in own]
    titles = [x.title for x in slots]
    for form in (str, lambda text: re.sub(r"[\s_-]+", "", text.lower())):
        for names in (titles, [*map(shown_title, titles)], [x.name for x in slots]):
            if (wanted := form(given)) in (forms := [*map(form, names)]):
                return slots[forms.index(wanted)].name
    known = "; ".join(dict.fromkeys(f"{x.title} ({x.name})" for x in slots))
    raise UserError(f"{given} is not among the defences of {path}: {known}.")


def _rendered(
    blocks: Iterable[Block], contents: dict[str, bytes], prefix: str, stamp: str
) -> Iterator[_Rendered]:
    """Adds each block's PDF, PNG, CSV and LaTeX files to `contents`, and yields its two forms."""
    for block in blocks:
        if isinstance(block, Folded):
            inner = (x.html for x in _rendered(block.blocks, contents, prefix, stamp))
            yield _Rendered(page.folded(block.title, inner))
        elif isinstance(block, Chart):
            figure, name = block.draw(), f"figures/{prefix}{block.name}.pdf"
            if stamp:
                figure.text(0.5, 0.5, stamp, ha="center", rotation=20, size="x-large", alpha=0.2)
            contents[name] = _saved(figure, "pdf")
            svg, inches = _saved(figure, "svg"), figure.get_figwidth()
            html = page.figure(svg, "svg+xml", inches, block.caption, name)
            yield _Rendered(html, tex.figure(name, inches, block.caption))
        elif isinstance(block, Still):
            contents[name := f"figures/{prefix}{block.name}.png"] = block.png
            image = Image.open(io.BytesIO(block.png), formats=["PNG"])
            inches = round(image.width / image.info["dpi"][0], 2)
            html = page.figure(block.png, "png", inches, block.caption, name)
            yield _Rendered(html, tex.figure(name, inches, block.caption))
        elif isinstance(block, Paragraph) and block.file:
            text = exports.latex_text(f"{stamp} {block.text}".lstrip())
            contents[name := f"{prefix}{block.file}"] = f"{text}\n".encode(errors="replace")
            yield _Rendered(page.prose(block._replace(file=name)), rf"\input{{{name}}}")
        elif isinstance(block, Heading | Paragraph):
            yield _Rendered(page.prose(block), tex.prose(block))
        elif not isinstance(block, Sheet):
            yield _Rendered(page.prose(block))
        elif block.table.rows:
            table, name = block.table.trimmed(), f"tables/{prefix}{block.name}"
            contents[f"{name}.csv"] = exports.table_as_csv(table)
            contents[f"{name}.tex"] = exports.as_latex(table, stamp)
            yield _Rendered(page.table(table, f"{name}.csv, .tex"), tex.table(table, f"{name}.tex"))


def _saved(figure: Figure, form: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=form, metadata=_UNDATED[form])
    return content.getvalue()
