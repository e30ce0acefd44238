"""The relational network: its structure, its kernels against torch, and its learners."""

from math import log
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BIKES, collect_outcomes, create_random_policy
from method_helpers import create_trainer, restore_trainer, save_trainer

from convlab_bpl.dialogues import Transitions
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.evaluation.loop import create_episode_runner, evaluate_policy
from convlab_bpl.experiment.config import Config
from convlab_bpl.learners.ppo.exploration import compute_value_drops, create_prior
from convlab_bpl.learners.ppo.kernels import LossWeights
from convlab_bpl.learners.ppo.relational_updater import RelationalUpdater
from convlab_bpl.learners.ppo.torch_updater import TorchUpdater
from convlab_bpl.networks.relational import RelationalModule
from convlab_bpl.networks.relational_weights import init_vector
from convlab_bpl.policies import load_policy, serialize_policy
from convlab_bpl.policies.base import ArrayView
from convlab_bpl.policies.relational import (
    ForwardPass,
    RelationalPolicy,
    RelationalWeights,
    find_active_domains,
)
from convlab_bpl.policies.relations import build_relations

SMALL = {"dialogues": 30, "dialogues_per_epoch": 10, "training_goals": 20}


@pytest.fixture(scope="module")
def dqn_settings(data_with_combinations):
    settings = {"space": "convlab2", "data": data_with_combinations, "demonstrations": 10}
    return SMALL | settings | {"learner.network": "relational"}


def collect_random_outcomes(trainer):
    return collect_outcomes(trainer.task, trainer.curriculum.pool, create_random_policy(0, 0.02))


def test_one_weight_answers_requests_in_every_domain():
    task = create_trainer("bpl-relational", **SMALL).task
    relations = build_relations(task.features, task.actions)
    weights = RelationalWeights.create_zeros(relations, hidden=1)
    relation = relations.relations.index(("same slot", "user Request"))
    weights.embeddings[relation, 1 + relations.act_classes.index(("Inform", ""))] = 1
    policy = RelationalPolicy(task.features, task.actions, weights, several=True)
    for domain, slot in (("Hotel", "Area"), ("Police", "Phone"), ("Train", "Ticket")):
        features = np.isin(task.features, [f"user_{domain}-Request-{slot}-?"])[None]
        mask = np.char.startswith(task.actions, domain)[None]
        [actions] = policy(ArrayView(features, mask))
        assert np.compress(actions, task.actions).tolist() == [f"{domain}-Inform-{slot}-1"]


def test_graph_scores_exactly_the_actions_that_the_mask_allows(dqn_settings):
    for trainer in (
        create_trainer("bpl-relational", **SMALL),
        create_trainer("dqn", **dqn_settings),
    ):
        graph, masks = trainer.policy.relations.graph, trainer.task.space._action_masks
        masks = np.unique(masks, axis=0)
        domains = find_active_domains(graph, masks)
        assert sorted(domains) == list(range(8))
        for domain, mask in zip(domains, masks, strict=True):
            terms = graph.terms[graph.term_offsets[domain] : graph.term_offsets[domain + 1]]
            assert set(terms[:, 0]) == set(np.flatnonzero(mask))


def test_kernels_match_torch_module_on_combined_actions(dqn_settings):
    trainer, rng = create_trainer("dqn", **dqn_settings), np.random.default_rng(0)
    relations, transitions = trainer.policy.relations, collect_random_outcomes(trainer).transitions
    vector = init_vector(relations, 5, 0, rng)
    vector += rng.normal(0, 0.1, len(vector))
    module = RelationalModule(relations, 5, vector, "cpu")
    features, mask = transitions.features, transitions.allowed
    score_grads = rng.normal(size=mask.shape).astype(np.float32)
    expected = module(torch.from_numpy(features), torch.from_numpy(mask).float())
    expected.backward(torch.from_numpy(score_grads))

    domains, gradients = (
        find_active_domains(relations.graph, mask),
        RelationalWeights.create_zeros(relations, 5),
    )
    forward = ForwardPass(relations.graph, module.split_vector(vector), features, domains)
    forward.add_gradients(score_grads, gradients)
    np.testing.assert_allclose(forward.scores, expected.detach(), atol=1e-4)
    for gradient, parameter in zip(gradients, module.parameters(), strict=True):
        np.testing.assert_allclose(gradient, parameter.grad, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("has_prior", [False, True])
def test_compiled_updater_matches_torch_updater(has_prior):
    trainers = [
        create_trainer("bpl-relational", **SMALL, **{"learner.compiled": compiled})
        for compiled in (True, False)
    ]
    updaters, rng = [trainer.learner.updater for trainer in trainers], np.random.default_rng(1)
    assert list(map(type, updaters)) == [RelationalUpdater, TorchUpdater]
    inputs = updaters[0].model.prepare_inputs(collect_random_outcomes(trainers[0]))
    (log_probs, values), expected = (updater.evaluate_actions(*inputs) for updater in updaters)
    np.testing.assert_allclose([log_probs, values], expected, atol=1e-4)

    # The old log_probs differ enough that ratios are clipped on both sides.
    noise, advantages, returns = rng.normal(size=(3, len(values)))
    columns = [*inputs, np.float32(log_probs + 0.3 * noise), advantages, returns]
    prior = create_prior(trainers[0].task.actions, rng.random(len(values))) if has_prior else None
    weights = LossWeights(0.2, 0.1, 0.05, 0.3, prior=prior)
    for updater in updaters:
        updater.step(np.arange(len(values))[::-2].copy(), weights, 0.001, *columns)
    actual, expected = (updater.state_dict() for updater in updaters)
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-6)


def test_value_drop_is_measured_within_an_episode():
    fields = dict.fromkeys(Transitions._fields)
    fields |= {"dialogue": np.array([0, 1, 0, 1, 1]), "step": np.array([0, 0, 1, 1, 2])}
    # Episode 0 has the values 1 and 0, and episode 1 has -1, 2 and 1.8.
    drops = compute_value_drops(Transitions(**fields), np.array([1, -1, 0, 2, 1.8]))
    assert drops == pytest.approx([0, 0, 0.7, 0, 0])


def test_prior_adds_cross_entropy_and_exempts_requests_from_act_penalty():
    updater = create_trainer("bpl-ppo", **SMALL, **{"learner.prior_weight": 1}).learner.updater
    updater.model.compute_outputs = lambda *_: (torch.full((1, 2), log(3)), torch.zeros(1))
    row = [0], [1, 1], [0, 0], [], 0, 0, 0
    columns = [torch.tensor([value], dtype=torch.float32) for value in row]
    prior = create_prior(("Hotel-Request-Area-?", "Hotel-Inform-Area-1"), np.array([2]))
    loss = updater.compute_loss(LossWeights(0.2, 0, act_penalty=1, prior=prior), *columns)
    # Both probabilities are 3/4, and the targets are 0.4 and 0.02.
    cross_entropy = -0.42 * log(3 / 4) - 1.58 * log(1 / 4)
    assert loss.item() == pytest.approx(3 / 4 + 2 * cross_entropy)


def test_policy_serves_a_domain_that_training_lacked():
    trainer = create_trainer("bpl-relational", exclude_domains=["restaurant"], dialogues=1_500)
    trainer.run_until(1_500)
    env = TaskEnvironment(Config.load("bpl-relational", domains="restaurant"))
    run_episodes = create_episode_runner(env.create_simulator(), trainer.policy)
    scores = evaluate_policy(env.task, run_episodes, env.goals.iterate_validation_goals(100), 0)
    assert not trainer.trained_domains[env.task.ontology.domains.index("restaurant")]
    assert scores["strict_success"] > 0.75


@pytest.mark.parametrize("preset", ["dqn", "her", "wdqn"])
def test_q_learner_resumes_exactly(preset, dqn_settings, tmp_path):
    reference, stopped, resumed = (create_trainer(preset, **dqn_settings) for _ in range(3))
    reference.run_until(30)
    stopped.run_until(20)
    save_trainer(stopped, tmp_path)
    restore_trainer(resumed, tmp_path).run_until(30)
    contents = [serialize_policy(trainer.policy) for trainer in (stopped, reference, resumed)]
    assert contents[0] != contents[1] == contents[2]


def test_ddq_is_refused(dqn_settings):
    with pytest.raises(InputError, match="several active domains"):
        create_trainer("ddq", **dqn_settings)


def test_q_values_converge_to_terminal_rewards(dqn_settings):
    trainer = create_trainer("dqn", **dqn_settings | {"learner.learning_rate": 0.05})
    trainer.run_until(10)
    batch = {name: column[[0] * 4_000] for name, column in trainer.learner.replay.columns.items()}
    batch["reward"][:], batch["discount"][:] = 30, 0
    trainer.learner.q.fit(batch)
    scores = trainer.learner.policy().compute_scores(ArrayView(batch["features"], batch["allowed"]))
    assert scores[0, batch["actions"][0]] == pytest.approx([30], abs=0.5)


@pytest.mark.parametrize("preset", ["bpl-relational", "dqn"])
def test_training_starts_from_relational_policy(preset, dqn_settings, tmp_path):
    settings, path = dqn_settings if preset == "dqn" else SMALL, tmp_path / "policy"
    source = create_trainer(preset, **settings).policy
    path.write_bytes(serialize_policy(source))
    policy = create_trainer(preset, **settings, seed=1, initial_policy=str(path)).policy
    torch.testing.assert_close(policy.get_tensors(), source.get_tensors())
    with pytest.raises(InputError, match="slot_hidden = 16, not 4"):
        create_trainer(preset, **settings, initial_policy=str(path), **{"learner.slot_hidden": 4})


def test_policy_file_with_missing_relation_is_refused(tmp_path):
    policy = create_trainer("bpl-relational", **SMALL).policy
    policy.weights = policy.weights._replace(embeddings=policy.weights.embeddings[1:])
    (tmp_path / "policy").write_bytes(serialize_policy(policy))
    with pytest.raises(InputError, match="expected relational weights of shapes"):
        load_policy(tmp_path / "policy", policy.features, policy.actions)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--space", "summary"), "requires space = 'convlab2' on multiwoz"),
        (("--space", "summary", "--task", BIKES), "requires space = 'convlab2' on multiwoz"),
        (("--set", "mask=false"), "expected mask = true"),
    ],
)
def test_unsupported_space_is_refused_before_a_run_is_written(cli, arguments, message):
    status, _, stderr = cli("train", "--config", "bpl-relational", "--out", "run", *arguments)
    assert status == 2 and message in stderr and not Path("run").exists()
