"""Assembles a report and writes its files."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import Template

from convlab_bpl.core.atomic import write_atomically
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.report import formats
from convlab_bpl.report.figures import RenderedFigure, render_task_figures
from convlab_bpl.report.options import ReportOptions
from convlab_bpl.report.overview import build_overview_tables
from convlab_bpl.report.results import (
    get_preset_name,
    group_by_task,
    read_results,
    serialize_results,
)
from convlab_bpl.report.study_tables import build_study_tables
from convlab_bpl.report.tables import build_task_tables
from convlab_bpl.study.storage import FILE_NAME, StudyFile


class Section(NamedTuple):
    """The tables and figures of one task or one study."""

    title: str
    tables: Sequence[formats.Table]
    figures: Sequence[RenderedFigure] = ()


def write_report(
    sources: Sequence[Path], output_directory: Path, options: ReportOptions
) -> list[formats.Table]:
    """Write a report and return its tables.

    Args:
        sources: Directories of runs and studies, study files, and results.csv files.
    """
    study_paths = [path for path in sources if path.suffix == ".sqlite"]
    results = read_results([path for path in sources if path not in study_paths])
    study_paths += sorted(match for path in sources for match in path.rglob(FILE_NAME))
    if not (results or study_paths):
        raise InputError(f"there is no finished run or study in {', '.join(map(str, sources))}")
    methods = {result.method for result in results}
    baseline_names = sorted({*methods, *map(get_preset_name, methods)})
    if options.baseline and options.baseline not in baseline_names:
        raise make_unknown_name_error("baseline", options.baseline, baseline_names)
    tasks = group_by_task(results)
    sections = [
        Section(
            task,
            list(build_task_tables(task, runs, options)),
            render_task_figures(task, runs, options),
        )
        for task, runs in tasks.items()
    ]
    if overview_tables := list(build_overview_tables(tasks, options)):
        sections.insert(0, Section("All splits", overview_tables))
    studies = {path.resolve(): StudyFile(path) for path in study_paths}
    for path, study in studies.items():
        title = f"study {path.parent.name}"
        sections.append(Section(title, list(build_study_tables(study, title))))
    tables = [table for section in sections for table in section.tables]
    files = {
        "report.html": render_html(sections),
        "tables.md": formats.render_markdown(tables),
        "tables.csv": formats.render_csv(tables),
        "tables.tex": formats.render_latex(tables),
    }
    if results:
        files["results.csv"] = serialize_results(results)
    for name, text in files.items():
        write_atomically(output_directory / name, text.encode())
    for figure in (figure for section in sections for figure in section.figures):
        for suffix, content in figure.files.items():
            write_atomically(output_directory / "figures" / f"{figure.name}.{suffix}", content)
    return tables


def render_html(sections: Sequence[Section]) -> str:
    """Render `sections` as a self-contained HTML page."""
    template = Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    return template.render(sections=sections, base64=b64encode)
