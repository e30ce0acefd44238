"""Reads the presets in `policy_configs/` and users' config files, and merges their settings."""

import re
from collections.abc import Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from convlab_bpl.core.settings import read_table
from convlab_bpl.envs.run_settings import DEFAULT_PRESET
from convlab_bpl.envs.settings import to_component_table
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.migrations.provenance import upgrade_settings
from convlab_bpl.tasks import is_multi_domain, is_task_file

# Inside the package when it is installed from a wheel, and next to it in a checkout.
PRESET_DIRECTORY = next(
    filter(Path.is_dir, (Path(__file__).resolve().parents[i] / "policy_configs" for i in (1, 2)))
)
_METHOD_COMPONENTS = ("curriculum", "learner")
_COMPONENTS = (*_METHOD_COMPONENTS, "user")


class _StoredNetwork(str):
    """A custom `learner.network` that only a run directory's config names, and not the user."""


def list_presets(directory: Path = PRESET_DIRECTORY) -> list[str]:
    """Return the sorted names of the TOML files in `directory`, without their suffix."""
    return sorted(path.stem for path in directory.glob("*.toml"))


def read_config(source: str | Path, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the files that `source` extends, `source` and `overrides`, in rising precedence."""
    path = find_config_file(source, Path())
    tables = _read_inheritance_chain(path, ())
    space_key = _get_space_key({**reduce(_merge_settings, tables), **overrides})
    values = reduce(_merge_settings, _iterate_layers(tables, space_key), {"preset": path.stem})
    merged = _merge_settings(values, nest_dotted_keys(overrides))
    if isinstance(network := merged["learner"].get("network"), _StoredNetwork):
        raise InputError(
            f"the run of {path} has the custom network {network!r}, which is imported only if you "
            f"name it. If you trust that code, pass --set learner.network={network}"
        )
    # Another curriculum or learner makes another method, which reports must name differently.
    for component in _METHOD_COMPONENTS:
        name = merged[component].get("name")
        original_name = to_component_table(values.get(component)).get("name", "none")
        if name and name != original_name and "preset" not in overrides:
            merged |= {
                "preset": f"{merged['preset']}+{str(name).rpartition(':')[2]}",
                "description": "",
            }
    return merged


def nest_dotted_keys(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Move keys such as `learner.hidden` into the tables of their components."""
    nested: dict[str, Any] = {}
    for key, value in overrides.items():
        component, dot, name = key.partition(".")
        if component in _COMPONENTS:
            table = {name: value} if dot else to_component_table(value)
            nested[component] = nested.get(component, {}) | table
        else:
            nested[key] = value
    return nested


def resolve_paths(values: Mapping[str, Any], directory: Path) -> dict[str, str]:
    """Return the settings in `values` that are paths, made absolute relative to `directory`."""
    resolved = {}
    for key, value in values.items():
        if isinstance(value, str | Path) and (
            key in ("goals", "data", "initial_policy") or key == "task" and is_task_file(str(value))
        ):
            path = re.sub(r"^convlab2:\w+=", "", str(value))
            absolute_path = (directory / Path(path).expanduser()).resolve()
            resolved[key] = f"{str(value).removesuffix(path)}{absolute_path}"
    return resolved


def find_config_file(
    source: str | Path,
    base_directory: Path,
    built_in_directory: Path = PRESET_DIRECTORY,
    category: str = "preset",
) -> Path:
    """Return the built-in file named `source`, or else the path `source` in `base_directory`."""
    if str(source).lower() in list_presets(built_in_directory):
        return built_in_directory / f"{str(source).lower()}.toml"
    path = base_directory / Path(source).expanduser()
    if path.is_file():
        return path.resolve()
    if path.suffix:
        raise InputError(f"there is no file {path}")
    raise make_unknown_name_error(category, str(source), list_presets(built_in_directory))


def _get_space_key(values: Mapping[str, Any]) -> str:
    """Return the key that selects `[spaces.*]` tables, or "" if none applies.

    The `summary` tables select users that only the built-in multi-domain simulator has.
    """
    if (space := str(values.get("space", "summary"))) != "summary":
        return space
    is_built_in = values.get("backend", "builtin") == "builtin"
    if not (is_built_in and is_multi_domain(str(values.get("task", "multiwoz")))):
        return ""
    if values.get("channel") == "text":
        return "summary-text"
    return "summary-noisy" if values.get("slot_error") or values.get("intent_error") else space


def _read_inheritance_chain(path: Path, descendants: tuple[Path, ...]) -> list[dict[str, Any]]:
    """Return the tables of `path` and its ancestors, base first. Presets are merged into one."""
    if path in descendants:
        raise InputError(f"{path} extends itself")
    values = read_table(path)
    # A run directory's config.json nests the settings under "config".
    if isinstance(values.get("config"), dict):
        values = upgrade_settings(values["config"])
        learner = to_component_table(values.get("learner"))
        if ":" in (network := str(learner.get("network"))):
            values["learner"] = learner | {"network": _StoredNetwork(network)}
    values |= resolve_paths(values, path.parent)
    spaces = values.get("spaces", {})
    if not (isinstance(spaces, dict) and all(isinstance(table, dict) for table in spaces.values())):
        raise InputError(f"{path}: `spaces` should hold tables, such as [spaces.convlab2]")
    values["spaces"] = {
        name: table | resolve_paths(table, path.parent) for name, table in spaces.items()
    }
    parent_name = values.pop("extends", None)
    if parent_name is None and path.parent != PRESET_DIRECTORY:
        learner_name = to_component_table(values.get("learner")).get("name")
        parent_name = learner_name if learner_name in list_presets() else DEFAULT_PRESET
    if parent_name is None:
        return [values]
    parent_path = find_config_file(str(parent_name), path.parent)
    *ancestors, parent = _read_inheritance_chain(parent_path, (*descendants, path))
    if path.parent != PRESET_DIRECTORY:
        return [*ancestors, parent, values]
    # Merged separately, so that `ddq` inherits the space tables of `dqn` with another learner.
    inherited_spaces = {
        name: _merge_settings(table, spaces.get(name, {}))
        for name, table in parent["spaces"].items()
    }
    return [_merge_settings(parent, values) | {"spaces": spaces | inherited_spaces}]


def _iterate_layers(tables: list[dict[str, Any]], space_key: str) -> Iterator[dict[str, Any]]:
    """Yield each file's settings, then its space tables. `convlab2` matches `convlab2-500` too."""
    for values in tables:
        yield {key: value for key, value in values.items() if key != "spaces"}
        for name, table in sorted(values["spaces"].items()):
            if space_key == name or space_key.startswith(f"{name}-"):
                yield table


def _merge_settings(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `base | overrides`. A component's tables are merged, unless its `name` changes."""
    merged = base | overrides
    for component in _COMPONENTS:
        old, new = (to_component_table(values.get(component)) for values in (base, overrides))
        is_same_name = new.get("name", old.get("name")) == old.get("name")
        merged[component] = old | new if is_same_name else new
    return merged
