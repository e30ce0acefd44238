"""Reads the settings and the provenance in a `config.json` of format 1 or 2."""

from collections.abc import Mapping
from typing import Any


def upgrade_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's stored `settings`, with the values that its release had no setting for."""
    return {"user": {"name": "agenda"}, "split_version": 1, **settings}


def upgrade_provenance(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the provenance fields of `record`, other than the settings, as format 3 has them.

    Format 1 hashed no code, and format 2 only some modules. Neither hashed the initial weights or
    the package's source.
    """
    if record["format"] >= 3:
        return dict(record)
    return {
        "data": record.get("data"),
        "code": record.get("code", {}),
        "packages": [{"version": record["versions"]["convlab-bpl"], "source_hash": None}],
        "is_partial": True,
    }
