"""Hashes the code that a kernel is compiled from, ignoring comments, docstrings and formatting."""

import ast
import hashlib
import inspect
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from numba.core.serialize import dumps

from convlab_bpl.core.imports import find_source_files, is_installed, iterate_statements

_PACKAGE = "convlab_bpl"
_LIBRARIES = {"numba", "numpy", *sys.stdlib_module_names}
_IMPORT_TIME = time.time()


class _ModuleSummary(NamedTuple):
    sha256: str
    function_lines: list[int]


def hash_kernel(function: Callable[..., Any]) -> str | None:
    """Return a SHA-256 of `function`, its closure and the code of the modules that it reaches.

    Return None if the files may differ from the imported code: one was modified while this
    process ran, or `function` has no source file, as in a notebook. Return None for a lambda
    too, which its name and its module do not identify.
    """
    files = find_kernel_sources(function)
    if function.__module__ not in files or function.__name__ == "<lambda>":
        return None
    try:
        summaries = {name: _summarize_module(path.read_bytes()) for name, path in files.items()}
        if any(map(_is_modified, files.values())):
            return None
    except OSError:  # a file was deleted after it was found
        return None
    # Distinguishes functions of one name in a module. A line number would change with comments.
    function_lines = summaries[function.__module__].function_lines
    definition_index = sum(line < function.__code__.co_firstlineno for line in function_lines)
    module_hashes = {name: summary.sha256 for name, summary in summaries.items()}
    identity = (function.__module__, function.__name__, definition_index, module_hashes)
    return hashlib.sha256(repr(identity).encode() + dumps(_get_closure(function))).hexdigest()


def find_kernel_sources(function: Callable[..., Any]) -> dict[str, Path]:
    """Return the file of each module that `function` reaches through imports or its closure.

    Installed packages are skipped, except this one and those that define `function` or a
    value in its closure.
    """
    roots = [function, *_get_closure(function)]
    module_names = {module.__name__ for module in map(inspect.getmodule, roots) if module}
    packages = {_PACKAGE, *(name.partition(".")[0] for name in module_names)}

    def should_follow(name: str, path: Path) -> bool:
        package = name.partition(".")[0]
        # The top-level module only re-exports entry points, which reach the whole package.
        if name == _PACKAGE or (package in _LIBRARIES and name != function.__module__):
            return False
        return package in packages or not is_installed(path)

    return find_source_files(module_names, should_follow)


def _get_closure(function: Callable[..., Any]) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _is_modified(path: Path) -> bool:
    # `rsync -a` and `mv` preserve st_mtime but not st_ctime. A future timestamp is clock skew.
    status = path.stat()
    return any(_IMPORT_TIME < stamp <= time.time() for stamp in (status.st_mtime, status.st_ctime))


@cache
def _summarize_module(source: bytes) -> _ModuleSummary:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # an extension module, or one that is never imported
        return _ModuleSummary(hashlib.sha256(source).hexdigest(), [])
    nodes: list[Any] = [tree, *iterate_statements(tree)]
    for node in nodes:
        if hasattr(node, "body"):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return _ModuleSummary(
        hashlib.sha256(ast.dump(tree, annotate_fields=False).encode()).hexdigest(),
        [node.lineno for node in nodes if isinstance(node, ast.FunctionDef)],
    )


def _is_docstring(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
