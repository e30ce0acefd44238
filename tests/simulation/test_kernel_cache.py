"""The on-disk kernel cache and its invalidation."""

import json
import logging
import os
import shutil
import sys
from contextlib import redirect_stdout
from multiprocessing import get_context

import numba
import pytest
from helpers import ROOT, run_python

from convlab_bpl.core.kernel_hash import find_kernel_sources
from convlab_bpl.simulation.multi_domain import kernels
from convlab_bpl.simulation.multi_domain.users import agenda
from convlab_bpl.tasks.multiwoz import sampler

KERNEL_SOURCE = """\
from convlab_bpl.core.jit import kernel
from .. import user
def make_kernel(offset):
    @kernel
    def score(x):
        return user.reward(x) + offset()
    return score
"""
SOURCES = {
    "constants.py": "BONUS = 1",
    "plugin/__init__.py": "",
    "plugin/cli.py": "from plugin.nested.kernels import make_kernel",
    "plugin/space.py": "from convlab_bpl.core.jit import jit\n@jit\ndef offset(): return 100",
    "plugin/user.py": "from convlab_bpl.core.jit import jit, to_int64\n"
    "from constants import BONUS\n"
    "@jit\ndef reward(x): return x + to_int64(BONUS)",
    "plugin/nested/__init__.py": "",
    "plugin/nested/kernels.py": KERNEL_SOURCE,
}
SCRIPT = """
from plugin.nested.kernels import make_kernel
from plugin.space import offset
score = make_kernel(offset)
{setup}
print([[score(x) for x in {arguments}], len(score.stats.cache_hits)])
"""
# Each process waits for the other before every atomic rename, so that their writes interleave.
SYNCHRONIZE_WRITES = """
import os, pathlib, time
replace, write_count = os.replace, 0
def replace_after_barrier(*paths):
    global write_count
    write_count += 1
    pathlib.Path(f"barrier-{write_count}-{os.getpid()}").touch()
    deadline = time.time() + 60
    while len(list(pathlib.Path().glob(f"barrier-{write_count}-*"))) < 2:
        assert time.time() < deadline
        time.sleep(0.01)
    replace(*paths)
os.replace = replace_after_barrier
"""
FAIL_DATA_WRITES = """
import os
replace = os.replace
def replace_unless_data(source, target):
    if str(target).endswith(".nbc"):
        raise OSError(28, "No space left on device")
    replace(source, target)
os.replace = replace_unless_data
"""


@pytest.fixture(scope="module", autouse=True)
def initialize_numba():
    """Load Numba's compiler once, for the forked processes to inherit."""
    numba.njit(lambda x: x + 1)(1)


@pytest.fixture
def project(tmp_path):
    """A plug-in whose kernel computes x + 1 + 100 through imports and through its closure."""
    for name, source in SOURCES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    return tmp_path


def execute_script(script, project, environment, output_path):
    """Execute `script` in a forked process, with a fresh import of this package."""
    os.chdir(project)
    os.environ.update({"NUMBA_CACHE_DIR": str(project / "cache")} | environment)
    numba.config.reload_config()
    sys.dont_write_bytecode = True
    sys.path[:0] = [str(project), str(project / "site-packages")]
    for name in [name for name in sys.modules if name.partition(".")[0] == "convlab_bpl"]:
        del sys.modules[name]
    with output_path.open("w") as output, redirect_stdout(output):
        logging.getLogger("convlab_bpl").handlers = [logging.StreamHandler(output)]
        exec(script, {})


def run_scripts(project, *scripts, **environment):
    """Run `scripts` concurrently, and return the output of each. Forking saves importing Numba."""
    paths = [project / f"output-{index}.txt" for index in range(len(scripts))]
    processes = [
        get_context("fork").Process(
            target=execute_script, args=(script, project, environment, path)
        )
        for script, path in zip(scripts, paths, strict=True)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * len(scripts)
    return [path.read_text() for path in paths]


def run_kernel(project, arguments=(10,), setup="", **environment):
    """Return the results, the cache hit count, and whether the process warned."""
    [output] = run_scripts(project, SCRIPT.format(setup=setup, arguments=arguments), **environment)
    return *json.loads(output.splitlines()[-1]), "set NUMBA_CACHE_DIR" in output


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_only_reachable_code_changes_recompile(project):
    assert run_kernel(project) == ([111], 0, False)
    (project / "plugin/cli.py").write_text("")
    (project / "constants.py").write_text('"""Docstring."""\nBONUS = (1)  # comment\n"Attribute."')
    kernel_path = project / "plugin/nested/kernels.py"
    replace_text(kernel_path, "def make_kernel", "# comment\n\ndef make_kernel")
    replace_text(kernel_path, "(x):\n", '(x):\n        """Docstring."""\n')
    assert run_kernel(project) == ([111], 1, False)
    (project / "constants.py").write_text("BONUS = 2")
    assert run_kernel(project) == ([112], 0, False)
    replace_text(project / "plugin/space.py", "100", "200")
    assert run_kernel(project) == ([212], 0, False)


def test_plugin_kernel_recompiles_after_this_package_changes(project):
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(
        ROOT / "convlab_bpl", project / "site-packages/convlab_bpl", ignore=ignore
    )
    assert run_kernel(project) == ([111], 0, False)
    with (package / "core/jit.py").open("a") as file:
        file.write("to_int64 = jit(lambda value: 5 * value)\n")
    assert run_kernel(project) == ([115], 0, False)


def test_edit_after_import_does_not_cache_the_old_code(project):
    edit = "import pathlib; pathlib.Path('constants.py').write_text('BONUS = 2')"
    assert run_kernel(project, setup=edit) == ([111], 0, False)
    assert run_kernel(project) == ([112], 0, False)


def test_corrupt_entries_then_failed_write_never_load_another_signature(project):
    run_kernel(project, [10])
    for path in list(project.rglob("*.nbi")) or project.rglob("*.nbc"):
        content = bytearray(path.read_bytes())
        content[len(content) // 4 : len(content) // 4 + 8] = b"\xff" * 8
        path.write_bytes(content)
    assert run_kernel(project, [0.5], setup=FAIL_DATA_WRITES) == ([101.5], 0, True)
    assert not list(project.rglob("*.tmp"))
    assert run_kernel(project, [0.5, 10]) == ([101.5, 111], 0, False)
    assert run_kernel(project, [0.5, 10]) == ([101.5, 111], 2, False)


def test_concurrent_writers_keep_their_signatures(project):
    scripts = (SCRIPT.format(setup=SYNCHRONIZE_WRITES, arguments=[x]) for x in (10, 0.5))
    run_scripts(project, *scripts)
    assert run_kernel(project, [10, 0.5]) == ([111, 101.5], 2, False)


def test_kernels_with_one_name_or_other_closures_have_separate_entries(project):
    (project / "variants.py").write_text(
        "from convlab_bpl.core.jit import kernel\n"
        "def make_kernel(value):\n def get_value(): return value\n return kernel(get_value)\n"
        "kernels = [make_kernel(1), make_kernel(2)]\n"
        "@kernel\ndef get_value(): return 3\nkernels.append(get_value)\n"
        "@kernel\ndef get_value(): return 4\nkernels.append(get_value)\n"
        "kernels += [kernel(lambda: 5),\n kernel(lambda: 6)]\n"
    )
    script = "from variants import kernels; print([function() for function in kernels])"
    assert run_scripts(project, script) == ["[1, 2, 3, 4, 5, 6]\n"]


def test_compiles_without_a_writable_directory(project):
    # Unlike permissions, a file at the directory's path blocks root too.
    (project / "plugin/nested/__pycache__").touch()
    unwritable = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], os.devnull)
    assert run_kernel(project, **unwritable) == ([111], 0, True)


@pytest.mark.parametrize("kernel", [kernels.load_goals, agenda._step_users, sampler.sample_goals])
def test_kernels_depend_on_goals_but_not_on_higher_layers(kernel):
    modules = find_kernel_sources(kernel.py_func)
    assert {"convlab_bpl.core.jit", "convlab_bpl.goals.ontology"} <= set(modules)
    assert not {name.split(".")[1] for name in modules} & {"cli", "experiment", "learners"}


def test_kernels_release_the_gil():
    assert kernels.update_belief_state.targetoptions["nogil"]


def test_unused_users_and_spaces_are_not_compiled():
    script = """
import gc, numba, convlab_bpl
convlab_bpl.compare("rule", 1)
kernels = [item for item in gc.get_objects() if type(item) is numba.core.registry.CPUDispatcher]
print(*{kernel.py_func.__module__ for kernel in kernels if kernel.signatures})
"""
    compiled = run_python("-c", script).stdout
    assert "users.agenda" in compiled and "spaces.summary" in compiled
    assert "people" not in compiled and "convlab2" not in compiled and "networks" not in compiled
