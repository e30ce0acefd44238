"""The manual's examples run, its links resolve, and its reference matches the code."""

import io
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from helpers import ROOT, require_convlab2_trainer, require_convlab3_corpus

from convlab_bpl.cli import app
from convlab_bpl.experiment.config import Config

PAGES = {
    path: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
REFERENCE = PAGES[ROOT / "docs/reference.md"]
COMMANDS = typer.main.get_command(app).commands
# Sections of docs/convlab.md that need a checkout: their marker, and the check that skips them.
CONVLAB_SECTIONS = {
    "ConvLab-2": (pytest.mark.convlab2, require_convlab2_trainer),
    "ConvLab-3": (pytest.mark.convlab3, require_convlab3_corpus),
}
MAX_SETTINGS = {"dialogues": 400, "evaluations": 2, "validation_goals": 20, "test_goals": 20}


def parse_code_blocks(markdown):
    """Yield each block's language, its code, and the file name to save it as, if any."""
    pattern = r"```(\w+)\n(.*?)```(?:\s+Saved as `(.+?)`)?"
    for language, code, file_name in re.findall(pattern, markdown, re.DOTALL):
        header = re.match(r"# (\S+\.\w+)\n", code)
        yield language, code, header[1] if header else file_name


def parse_shell_commands(code):
    """Yield each command's arguments, with globs expanded, and its here-document."""
    for line, stdin in re.findall(r"(.+?)(?: <<'END'\n((?s:.*?))END)?\n", code):
        words = shlex.split(line, comments=True)
        expansions = (sorted(Path().glob(word)) if "*" in word else [word] for word in words)
        yield [str(word) for expansion in expansions for word in expansion], stdin


def collect_examples():
    """Yield a test parameter for each page with examples, and for each ConvLab section."""
    for path, markdown in PAGES.items():
        for title, (marker, check_checkout) in CONVLAB_SECTIONS.items():
            if section := re.search(rf"^## {title}\n.*?(?=^## )", markdown, re.S | re.M):
                markdown = markdown.replace(section[0], "")
                yield pytest.param(section[0], check_checkout, id=title, marks=marker)
        if re.search("```(sh|python)\n", markdown):
            yield pytest.param(markdown, None, id=path.stem)


def patch_config_limits(monkeypatch, max_settings):
    """Make `Config.load` validate the documented settings, and then cap them."""
    load_config = Config.load

    def load_capped_config(*args, **kwargs):
        config = load_config(*args, **kwargs)
        capped = {name: min(getattr(config, name), cap) for name, cap in max_settings.items()}
        return config.model_copy(update=capped)

    monkeypatch.setattr(Config, "load", load_capped_config)


def get_options(command):
    options = {name for option in command.params for name in option.opts + option.secondary_opts}
    return options.union(*map(get_options, getattr(command, "commands", {}).values()))


@pytest.mark.parametrize(("markdown", "check_checkout"), list(collect_examples()))
def test_examples_run(markdown, check_checkout, cli, monkeypatch):
    if check_checkout:
        check_checkout()
    # The ConvLab-2 example asserts that its dialogue succeeds, which needs a competent policy.
    patch_config_limits(
        monkeypatch, MAX_SETTINGS | ({"dialogues": 25_000} if check_checkout else {})
    )
    Path("examples").symlink_to(ROOT / "examples")

    def run_command(program, arguments, stdin):
        if program == "convlab-bpl":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
            status, _, errors = cli(*arguments, *["--workers=1"] * (arguments[0] == "sweep"))
            assert status == 0, (arguments, errors)
        elif check_checkout:  # the example disables logging and starts sampler processes
            subprocess.run([sys.executable, *arguments], check=True)
        else:
            assert program == "python"
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(arguments[0], run_name="__main__")

    try:
        for language, code, file_name in parse_code_blocks(markdown):
            if file_name:
                Path(file_name).write_text(code)
            elif language == "python":
                exec(code, {"__name__": "__main__"})
            elif language == "sh":
                for (program, *arguments), stdin in parse_shell_commands(code):
                    run_command(program, arguments, stdin)
    finally:
        for module_path in Path().glob("*.py"):
            sys.modules.pop(module_path.stem, None)


def test_documented_commands_and_options_exist():
    code = "".join(code for page in PAGES.values() for _, code, _ in parse_code_blocks(page))
    command_lines = re.findall(r"^(?:\$ )?convlab-bpl (.*)", code, re.MULTILINE)
    assert len(command_lines) > 40
    for name, *words in map(shlex.split, command_lines):
        assert {word for word in words if word.startswith("--")} <= get_options(COMMANDS[name])


def test_links_resolve():
    for path, markdown in PAGES.items():
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", markdown):
            target = path.parent / (link or path.name)
            assert target.exists(), (path, link)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in anchors, (path, link)


def test_reference_lists_every_option():
    for name, command in COMMANDS.items():
        [row] = re.findall(rf"^\| `{name}\b[^|]*\| `--.*", REFERENCE, re.MULTILINE)
        options = {o for o in get_options(command) if o.startswith("--") and "--no-" not in o}
        assert set(re.findall(r"`(--.+?)`", row)) == options


def test_settings_tables_are_current():
    generate_page = runpy.run_path(ROOT / "run/generate_reference.py")["generate_page"]
    assert generate_page() == REFERENCE, "run `python run/generate_reference.py`"
