"""Results do not depend on the thread count."""

import json
import threading
import time

import pytest
from helpers import run_python
from hypothesis import given
from hypothesis import strategies as st

from convlab_bpl import Config, InputError, compare, train
from convlab_bpl.core.parallel import parallel_for, parallel_map, split_range, use_threads
from convlab_bpl.policies import FILE_NAME

SMALL_RUN = {"training_goals": 50, "validation_goals": 20, "test_goals": 20, "evaluations": 2}


@pytest.mark.parametrize(
    ("preset", "overrides"),
    [
        ("bpl-ppo", {"dialogues": 400}),
        ("bpl-ppo", {"dialogues": 400, "space": "convlab2"}),
        ("bpl-ppo", {"dialogues": 400, "learner.compiled": False}),
        ("ddq-sdpl", {"dialogues": 160, "learner.pretraining_steps": 5}),
    ],
)
def test_weights_are_independent_of_thread_count(tmp_path, preset, overrides):
    config = Config.load(preset, **SMALL_RUN | overrides)
    runs = [train(config, tmp_path / str(threads), threads=threads) for threads in (1, 2, 3)]
    assert len({(run.path / FILE_NAME).read_bytes() for run in runs}) == 1


@pytest.mark.parametrize("user", ["agenda", "people"])
def test_scores_and_transcripts_are_independent_of_thread_count(user):
    serial, parallel = (
        compare(["three-rules", "random"], 4_500, failures=3, threads=threads, user=user)
        for threads in (1, 3)
    )
    assert serial == parallel and serial[0]["dialogues"] == 4_500


def test_external_policy_runs_only_on_the_calling_thread():
    callers = set()

    def select_actions(observations, action_mask):
        callers.add(threading.current_thread())
        return action_mask

    compare(select_actions, 3_000, threads=2)
    assert callers == {threading.current_thread()}


def test_threads_option_must_be_positive(cli):
    assert (
        json.loads(cli("evaluate", "--threads", 2, "--dialogues", 5, "--json")[1])["success"] == 1
    )
    status, _, stderr = cli("train", "--threads", 0)
    assert status == 2 and "--threads" in stderr
    with pytest.raises(InputError, match="threads = 0"):
        compare("rule", threads=0)


@given(st.integers(0, 50), st.integers(1, 5))
def test_each_item_is_processed_once_and_order_is_preserved(size, threads):
    processed = []
    with use_threads(threads):
        parallel_for(processed.append, range(size))
        assert (
            list(parallel_map(abs, range(0, -size, -1))) == sorted(processed) == list(range(size))
        )
    assert [row for part in split_range(size, threads) for row in range(size)[part]] == sorted(
        processed
    )


def test_threads_run_concurrently_and_propagate_exceptions():
    barrier = threading.Barrier(2, timeout=30)
    with use_threads(2):
        parallel_for(lambda _: barrier.wait(), range(2))
        assert sorted(parallel_map(lambda _: barrier.wait(), range(2))) == [0, 1]
        with pytest.raises(ZeroDivisionError):
            parallel_for(lambda number: 1 / number, [1, 0])
        with pytest.raises(ZeroDivisionError):
            list(parallel_map(lambda number: 1 / number, [1, 0]))


def test_short_dqn_and_ddq_runs_do_not_import_torch(tmp_path):
    script = f"""
import sys
from convlab_bpl.experiment import config, run
run.CHECKPOINT_SECONDS = float("inf")
for preset in ("dqn", "ddq"):
    run.train(config.Config.load(preset, dialogues=125, **{SMALL_RUN}))
print("torch" in sys.modules)
"""
    assert run_python("-c", script, cwd=tmp_path).stdout == "False\n"


def test_parallel_map_does_not_run_far_ahead_of_a_slow_consumer():
    processed = []
    with use_threads(2):
        results = parallel_map(lambda item: processed.append(item) or item, range(1_000))
        assert next(results) == 0
        time.sleep(0.2)
        assert len(processed) <= 128
        assert list(results) == list(range(1, 1_000))
