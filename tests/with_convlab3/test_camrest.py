"""The CamRest example task, on ConvLab-3's data."""

import importlib.util
import zipfile
from pathlib import Path

from helpers import ROOT, require_convlab3

from convlab_bpl.experiment.comparison import compare

require_convlab3()


def test_rule_policy_solves_camrest_goals(tmp_path):
    checkout = Path(importlib.util.find_spec("convlab").origin).parents[1]
    archive = checkout / "data/unified_datasets/camrest/data.zip"
    zipfile.ZipFile(archive).extract("data/CamRestDB.json", tmp_path)
    task = {"task": ROOT / "examples/camrest.toml", "data": tmp_path / "data"}
    [rule] = compare("rule", **task, goals=archive, user="people")
    assert (rule["dialogues"], len(rule["unplayable"]), rule["strict_success"]) == (673, 3, 1)
