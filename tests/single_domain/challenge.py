"""Runs `original.py`. CHALLENGE is a checkout of the platform; PYTHON2 must have NumPy."""

import json
import os
import subprocess
from pathlib import Path

from convlab_bpl.data.datasets import DATASETS
from convlab_bpl.simulation.base import NoiseChannel

CHECKOUT, PYTHON2 = os.environ.get("CHALLENGE"), os.environ.get("PYTHON2", "python2")


def run_platform(task, channel=None, **job):
    """Run `job` on the original platform, and return its decoded JSON result."""
    channel, is_custom = channel or NoiseChannel(), "custom_task" in job
    settings = {
        "max_turn": task.max_turns,
        "slot_err_probability": channel.slot_error,
        "intent_err_probability": channel.intent_error,
        "slot_err_mode": {"value": 0, "mixed": 1, "drop": 3}[channel.mode],
    }
    if not is_custom:
        job |= {"task": task.name, "files": list(DATASETS[task.name].files)}
    job |= {"checkout": CHECKOUT, "settings": settings, "actions": task.actions}
    command = [PYTHON2, Path(__file__).with_name("original.py")]
    # A custom task runs on the platform's movie user, whose booking slot is named `ticket`.
    booking_slot = json.dumps(task.schema.booking)
    platform_slot = '"ticket"' if is_custom else booking_slot
    stdin = json.dumps(job).replace(booking_slot, platform_slot)
    process = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.replace(platform_slot, booking_slot))
