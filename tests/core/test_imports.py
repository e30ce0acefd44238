import pytest
from helpers import run_python

from convlab_bpl.core.imports import find_source_files

SOURCES = {
    "walked/__init__.py": "raise AssertionError('executed')",
    "walked/main.py": "import json, sys, absent\nfrom .nested import lazy, VALUE",
    "walked/nested/__init__.py": "from .invalid import *\nVALUE = 1",
    "walked/nested/invalid.py": "print 'Python 2'",
    "walked/nested/lazy.py": "def load():\n    import walked.main, walked.namespace.leaf",
    "walked/namespace/leaf.py": "import walked_script",
    "walked/unused.py": "",
    "walked_script.py": "try:\n    from . import sibling\nexcept ImportError:\n    pass",
}


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    for name, source in SOURCES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)


def test_finds_transitive_imports_without_executing_them(tmp_path):
    files = find_source_files(["walked.main"], lambda name, path: path.is_relative_to(tmp_path))
    assert files == {
        "walked.main": tmp_path / "walked/main.py",
        "walked.namespace.leaf": tmp_path / "walked/namespace/leaf.py",
        "walked.nested": tmp_path / "walked/nested/__init__.py",
        "walked.nested.invalid": tmp_path / "walked/nested/invalid.py",
        "walked.nested.lazy": tmp_path / "walked/nested/lazy.py",
        "walked_script": tmp_path / "walked_script.py",
    }


def test_rejected_module_is_not_searched():
    files = find_source_files(["walked.main"], lambda name, _: name.endswith(("main", "leaf")))
    assert list(files) == ["walked.main"]


def test_edit_in_the_same_process_is_detected(tmp_path):
    assert list(find_source_files(["walked.unused"], lambda *_: True)) == ["walked.unused"]
    (tmp_path / "walked/unused.py").write_text("import walked_script")
    assert "walked_script" in find_source_files(["walked.unused"], lambda *_: True)


def test_resolves_relative_imports_of_a_module_run_with_dash_m(tmp_path):
    (tmp_path / "walked/__init__.py").write_text("")
    (tmp_path / "walked/cli.py").write_text(
        "from .unused import *\n"
        "from convlab_bpl.core.imports import find_source_files\n"
        "print(*find_source_files([__name__], lambda name, _: 'convlab' not in name))"
    )
    assert run_python("-m", "walked.cli", cwd=tmp_path).stdout == "__main__ walked.unused\n"
