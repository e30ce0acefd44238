"""Regenerate the settings tables of docs/reference.md from the pydantic fields."""

import ast
import inspect
import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from convlab_bpl.core.components import import_object
from convlab_bpl.core.settings import Settings
from convlab_bpl.curricula import CURRICULA
from convlab_bpl.experiment.config import Config
from convlab_bpl.learners import LEARNERS

PAGE_PATH = Path(__file__).parents[1] / "docs/reference.md"
GENERATED_REGION = re.compile(r"(?<=-->\n).*(?=<!-- End)", re.DOTALL)


def find_docstring(settings_class: type[Settings], field_name: str) -> str:
    """Return the string literal under a field, in the nearest class that has one, as one line."""
    for cls in settings_class.__mro__:
        if field_name in inspect.get_annotations(cls):
            [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
            for statements in pairwise(ast.iter_child_nodes(definition)):
                match statements:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        if name == field_name:
                            return " ".join(text.split())
    raise ValueError(f"{settings_class.__module__}: the field {field_name!r} has no docstring")


def format_rows(settings_class: type[Settings]) -> Iterator[str]:
    """Yield a Markdown row for each field: its name, default and docstring."""
    for name, field in settings_class.model_fields.items():
        default = field.get_default(call_default_factory=True)
        if field.is_required():
            default_text = "required"
        else:
            default_text = "" if default in (None, "", {}) else f"`{json.dumps(default)}`"
        yield f"| `{name}` | {default_text} | {find_docstring(settings_class, name)} |"


def format_component_table() -> Iterator[str]:
    """Yield the lines of the curriculum and learner table, with shared settings listed once."""
    components_by_row = defaultdict(list)
    for name, import_path in (LEARNERS | CURRICULA).items():
        for row in format_rows(import_object(import_path, "component").Settings):
            components_by_row[row].append(f"`{name}`")
    yield "| Learner or curriculum | Setting | Default | Meaning |\n|---|---|---|---|"
    previous_components = None
    for row, components in components_by_row.items():
        yield f"| {'' if components == previous_components else ', '.join(components)} {row}"
        previous_components = components


def generate_page() -> str:
    """Return the reference page with current settings tables."""
    header = "| Setting | Default | Meaning |\n|---|---|---|"
    tables = "\n".join(["", header, *format_rows(Config), "", *format_component_table(), "", ""])
    return GENERATED_REGION.sub(lambda _: tables, PAGE_PATH.read_text("utf-8"))


if __name__ == "__main__":
    PAGE_PATH.write_text(generate_page(), "utf-8")
