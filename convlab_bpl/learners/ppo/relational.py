"""PPO's networks for `learner.network` = `relational`."""

import numpy as np
import torch
from torch import Tensor

from convlab_bpl.dialogues import Outcomes, Setup
from convlab_bpl.learners.ppo import goal_progress
from convlab_bpl.learners.ppo.model import ActorCritic
from convlab_bpl.learners.ppo.relational_updater import RelationalUpdater
from convlab_bpl.learners.ppo.settings import PPOSettings
from convlab_bpl.networks.relational import RelationalModule
from convlab_bpl.networks.relational_weights import get_policy_weights, init_vector
from convlab_bpl.networks.torch_mlp import MLP, to_array
from convlab_bpl.networks.weights import get_hidden_sizes
from convlab_bpl.policies import BasePolicy
from convlab_bpl.policies.relational import RelationalPolicy, RelationalWeights, find_active_domains
from convlab_bpl.policies.relational_kernels import IF_ZERO
from convlab_bpl.policies.relations import Relations, build_relations

# Most counts are 0 to 4.
_COUNT_SCALE = 0.5


class RelationalActorCritic(ActorCritic):
    """The relational actor, and a critic whose inputs also omit the active domain's identity.

    The critic is an MLP over the counts of the context's relations and the goal's progress.
    """

    _EXCLUDED_FROM_STATE = ActorCritic._EXCLUDED_FROM_STATE | {"_counters", "_goal_domains"}
    network: RelationalModule
    critic: MLP

    def __init__(self, settings: PPOSettings, setup: Setup, rng: np.random.Generator) -> None:
        self.setup, relations = setup, build_relations(setup.features, setup.actions)
        vector = init_vector(relations, settings.slot_hidden, settings.initial_logit, rng)
        self.network = RelationalModule(relations, settings.slot_hidden, vector, setup.device)
        self._counters = _build_counters(relations, len(setup.features))
        names = [subtask.name for subtask in setup.subtasks]
        self._goal_domains = np.array([0, *map(names.index, relations.domains[1:])])
        progress_size = goal_progress.DOMAIN_COLUMN_COUNT + goal_progress.GOAL_COLUMN_COUNT
        hidden_sizes = get_hidden_sizes(settings.critic_hidden or settings.hidden)
        sizes = [self._counters.shape[2] + progress_size, *hidden_sizes, 1]
        self.critic = MLP(sizes, rng, setup.device)

    def create_compiled_updater(self, has_prior: bool) -> RelationalUpdater:
        return RelationalUpdater(self)

    def prepare_inputs(self, outcomes: Outcomes) -> list[np.ndarray]:
        transitions = outcomes.transitions
        domains = find_active_domains(self.network.graph, transitions.allowed)
        counts = np.empty((len(domains), self._counters.shape[2]), np.float32)
        for domain, counter in enumerate(self._counters):
            rows = domains == domain
            counts[rows] = transitions.features[rows] @ counter[:-1] + counter[-1]
        progress = goal_progress.select_domain_progress(
            goal_progress.compute_goal_progress(outcomes, self.setup), self._goal_domains[domains]
        )
        critic_inputs = np.hstack([counts, progress])
        return [transitions.features, transitions.allowed, transitions.actions, critic_inputs]

    def compute_outputs(
        self, features: Tensor, action_mask: Tensor, critic_inputs: Tensor, *extra_inputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.network(features, action_mask), self.critic(critic_inputs).squeeze(1)

    def to_policy(self) -> RelationalPolicy:
        weights = RelationalWeights(*(to_array(p).copy() for p in self.network.parameters()))
        setup = self.setup
        return RelationalPolicy(setup.features, setup.actions, weights, setup.several_actions)

    def load_policy(self, policy: BasePolicy) -> None:
        weights = get_policy_weights(policy, self.network.output_weights.shape[1])
        for parameter, array in zip(self.network.parameters(), weights, strict=True):
            parameter.detach().copy_(torch.tensor(array))


def _build_counters(relations: Relations, feature_count: int) -> np.ndarray:
    """Return each domain's affine map from features to counts of (slot type, role) relations.

    The shape is (domain, feature + 1, count), and the last row is the bias. System acts are
    omitted, so that the baseline does not depend on the noise of exploration.
    """
    counted = [
        index
        for index, relation in enumerate(relations.relations)
        if relation[0] == "type" and len(relation) == 3 and not relation[2].startswith("system")
    ]
    counters = np.zeros((len(relations.domains), feature_count + 1, len(counted)), np.float32)
    domain_links = np.split(relations.graph.links, relations.graph.link_offsets[1:-1])
    for counter, links in zip(counters, domain_links, strict=True):
        for feature, condition, _, relation, _ in links[np.isin(links[:, 3], counted)].tolist():
            counter[feature, counted.index(relation)] += -1 if condition == IF_ZERO else 1
            counter[-1, counted.index(relation)] += condition == IF_ZERO
    return _COUNT_SCALE * counters
