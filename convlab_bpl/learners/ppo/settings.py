"""The settings of PPO."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from convlab_bpl.learners.base import Learner
from convlab_bpl.networks.weights import HiddenSizes
from convlab_bpl.policies.network_names import NetworkName


class PPOSettings(Learner.Settings):
    """The settings of PPO and of its `ActorCritic`."""

    network: NetworkName = "mlp"
    """The actor: `mlp`, `relational`, `gru` or a torch module as `module:Class`."""
    hidden: HiddenSizes = 128
    """The width of the actor's hidden layer, or a list with the width of each."""
    slot_hidden: PositiveInt = 16
    """The number of hidden units for each slot of a `relational` actor, which has no `hidden`."""
    learning_rate: PositiveFloat = 0.002
    """Adam's initial learning rate."""
    annealing: NonNegativeFloat = 1.0
    """The learning rate is multiplied by the remaining fraction of the run, to this power."""
    passes: PositiveInt = 2
    """The number of passes over each epoch's transitions (CleanRL's `update_epochs`)."""
    batches: PositiveInt = 4
    """The number of minibatches in each pass (CleanRL's `num_minibatches`)."""
    discount: float = Field(0.99, ge=0, le=1)
    """The discount factor for each system turn. It moves toward 1 if `max_turns` exceeds 64."""
    gae_lambda: float = Field(0.9, ge=0, le=1)
    """GAE's lambda. A low value learns faster. A high one also assigns credit for a failure
    that no state shows, such as a wrong answer."""
    final_gae_lambda: float | None = Field(None, ge=0, le=1)
    """GAE's lambda at the end of the run. None keeps `gae_lambda` constant."""
    critic_lambda: float | None = Field(None, ge=0, le=1)
    """The lambda of the critic's targets. None uses GAE's. With a higher one, the critic learns
    sooner which states lead to a late failure."""
    clip: PositiveFloat = 0.2
    """The clip range of the probability ratio."""
    entropy: NonNegativeFloat = 0.03
    """The initial weight of the entropy bonus for Bernoulli outputs. It decays to 0."""
    softmax_entropy: NonNegativeFloat = 0.1
    """The initial weight of the entropy bonus for a softmax, which has far less entropy than
    many Bernoulli outputs. It decays to 0."""
    initial_logit: float = -1.5
    """The initial bias of each logit. Below 0, the first turns have few actions."""
    log_barrier: NonNegativeFloat = 0.0
    """The initial weight of -log p - log(1 - p) for each Bernoulli output, which decays to 0.
    Its gradient does not vanish near p = 0, so a rarely useful action is still explored."""
    act_penalty: NonNegativeFloat = 0.0
    """The weight of a turn's expected number of acts, scaled down below a success rate of 0.25.
    Unlike `act_cost`, it has an exact gradient for each output, so it adds no variance."""
    prior_weight: NonNegativeFloat = 0.0
    """The initial weight of the cross-entropy between each Bernoulli output and an exploration
    prior that favors requests. It decays to 0, and is scaled down like `act_penalty`."""
    value_drop_weight: NonNegativeFloat = 0.0
    """The prior's additional initial weight in a state, for each unit by which its value is more
    than 0.3 below the previous state's. It directs exploration to where dialogues fail."""
    mask_penalty: NonNegativeFloat = 0.0
    """The weight of a loss on masked logits above -1, so that the policy needs no mask."""
    critic_hidden: HiddenSizes | None = None
    """The hidden widths of a separate critic, which also observes the goal's progress. With
    None, the value is an output of an `mlp`, and any other actor's critic has `hidden`."""
    compiled: bool = True
    """Whether to train Bernoulli outputs on the CPU with Numba, which is faster than torch."""
    imitation_steps: PositiveInt = 1_000
    """The number of behavior cloning steps, if the run has demonstrations."""
    fine_tuning: float = Field(0.1, gt=0, le=1)
    """The factor on the learning rate after imitation or with an `initial_policy`. At the full
    rate, the noise of the untrained critic degrades a good initial policy."""
