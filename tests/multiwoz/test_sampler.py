"""Tests of the MultiWOZ goal sampler."""

import numpy as np
import pytest


def sample_goals(task, size, domains):
    return task.sample(size, domains, None, np.random.default_rng(0))


@pytest.mark.parametrize("count", range(1, 8))
def test_sampled_goals_are_valid_and_have_the_requested_domain_count(multiwoz, count):
    pool = sample_goals(multiwoz, 300, range(count, count + 1))
    assert {len(goal.domains) for goal in pool} == {count}
    assert not multiwoz.find_goal_errors(pool)


def test_corpus_distribution_has_up_to_three_domains_and_the_third_is_a_taxi(multiwoz):
    goals = list(sample_goals(multiwoz, 1_000, None))
    assert {len(goal.domains) for goal in goals} == {1, 2, 3}
    assert all("taxi" in goal.domains for goal in goals if len(goal.domains) == 3)


def test_fail_info_matches_no_entity(multiwoz):
    pool = sample_goals(multiwoz, 1_000, None)
    has_fail_info = pool.fail_info.any(axis=2)
    assert has_fail_info.sum() > 50
    assert multiwoz.get_unmatched_mask(pool.fail_info)[has_fail_info].all()
