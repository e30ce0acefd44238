"""Finds the source files that modules reach through their imports, without executing any."""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from pkgutil import get_importer


def find_source_files(
    module_names: Iterable[str], should_follow: Callable[[str, Path], bool]
) -> dict[str, Path]:
    """Return the file of each module that `module_names` reach, sorted by module name.

    Imports inside functions, classes and conditionals count. A module, even one of
    `module_names`, is included and searched only if `should_follow(name, path)` is true.
    Names without a file (attributes, built-in and missing modules) are skipped.
    """
    pending_names, visited_names = set(module_names), set()
    files: dict[str, Path] = {}
    while pending_names:
        name = pending_names.pop()
        visited_names.add(name)
        path = _find_file(name)
        if path and should_follow(name, path):
            files[name] = path
            if path.suffix == ".py":
                spec = _find_spec(name)
                package = (spec and spec.parent) or ""
                pending_names |= _parse_imports(path.read_bytes(), package) - visited_names
    return dict(sorted(files.items()))


def _find_file(name: str) -> Path | None:
    # `__main__` has a file but may have no spec.
    file = getattr(sys.modules.get(name), "__file__", None)
    if not file and (spec := _find_spec(name)) and spec.has_location:
        file = spec.origin
    return Path(file) if file and Path(file).is_file() else None


def _find_spec(name: str) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, which would execute the parent packages of `name`."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent_name = name.rpartition(".")[0]
    if not parent_name:
        return find_spec(name)
    parent = _find_spec(parent_name)
    finders = map(get_importer, (parent and parent.submodule_search_locations) or [])
    return next(filter(None, (finder.find_spec(name) for finder in finders if finder)), None)


@cache
def _parse_imports(source: bytes, package: str) -> frozenset[str]:
    """Return the absolute names that `source` imports. Some are attributes, not modules."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # such a module cannot be imported, so it imports nothing
        return frozenset()
    names: set[str] = set()
    for node in iterate_statements(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package
                module = resolve_name("." * node.level + (node.module or ""), package)
                names |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
    return frozenset(names)


def iterate_statements(parent: ast.AST) -> Iterator[ast.AST]:
    """Yield the descendants of `parent` outside expressions. Much faster than `ast.walk`."""
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, ast.expr):
            yield node
            yield from iterate_statements(node)


def is_installed(path: Path) -> bool:
    """Return whether the source file at `path` belongs to an installed package."""
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
