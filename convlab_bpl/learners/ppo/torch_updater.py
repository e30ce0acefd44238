"""PPO's loss, behavior cloning and action sampling, for any action space and device."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss, softplus

from convlab_bpl.dialogues import View
from convlab_bpl.learners.ppo.kernels import MASK_MARGIN, LossWeights
from convlab_bpl.learners.ppo.model import ActorCritic
from convlab_bpl.learners.ppo.updater import MAX_GRADIENT_NORM, Updater, get_trainable_parameters
from convlab_bpl.networks.torch_mlp import apply_gradients, to_array, to_tensors
from convlab_bpl.policies import BasePolicy, best


class TorchUpdater(Updater):
    """The reference updater. It copies torch's Adam state to and from the checkpoint's layout."""

    _EXCLUDED_FROM_STATE = Updater._EXCLUDED_FROM_STATE | {"_optimizer"}

    def __init__(self, model: ActorCritic) -> None:
        super().__init__(model)
        parameters = [
            p for network, _ in self._optimized for p in get_trainable_parameters(network)
        ]
        self._optimizer = torch.optim.Adam(parameters, fused=True)

    def state_dict(self) -> dict[str, Any]:
        for network, adam in self._optimized:
            # Torch has no state for a parameter before its first gradient.
            if all(states := [self._optimizer.state[p] for p in get_trainable_parameters(network)]):
                adam.step_count = int(states[0]["step"])
                adam.exp_avg, adam.exp_avg_sq = (
                    np.concatenate([to_array(state[key]).ravel() for state in states])
                    for key in ("exp_avg", "exp_avg_sq")
                )
        return super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        for network, adam in self._optimized:
            parameters = get_trainable_parameters(network)
            sizes = [parameter.numel() for parameter in parameters]
            moments = (torch.from_numpy(m).split(sizes) for m in (adam.exp_avg, adam.exp_avg_sq))  # type: ignore[no-untyped-call]
            for parameter, exp_avg, exp_avg_sq in zip(parameters, *moments, strict=True):
                self._optimizer.state[parameter] = {
                    "step": parameter.new_tensor(adam.step_count),
                    "exp_avg": exp_avg.view_as(parameter).to(parameter.device, copy=True),
                    "exp_avg_sq": exp_avg_sq.view_as(parameter).to(parameter.device, copy=True),
                }

    def sample_actions(
        self, policy: BasePolicy, view: View, rng: np.random.Generator
    ) -> np.ndarray:
        logits = policy.compute_scores(view)
        if not policy.several:
            return best(logits + rng.gumbel(size=logits.shape), view.allowed)
        # u < sigmoid(logit), with both sides mapped from (0, 1) to (-1, 1).
        return (rng.random(logits.shape, np.float32) * 2 - 1 < np.tanh(logits / 2)) & view.allowed

    @torch.no_grad()
    def evaluate_actions(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tensors = to_tensors(self.model.setup.device, inputs)
        log_probs, _, values = self.model.evaluate_actions(*tensors)
        return to_array(log_probs), to_array(values)

    def step(
        self, indices: np.ndarray, weights: LossWeights, learning_rate: float, *columns: np.ndarray
    ) -> None:
        minibatch = to_tensors(self.model.setup.device, (column[indices] for column in columns))
        loss = self.compute_loss(weights.take_rows(indices), *minibatch)
        self._apply_gradients(loss, learning_rate)

    def imitate_actions(
        self,
        minibatches: Sequence[np.ndarray],
        mask_penalty: float,
        learning_rate: float,
        *inputs: np.ndarray,
    ) -> None:
        """Take a behavior cloning step on the rows of `inputs` in each of `minibatches`."""
        tensors = to_tensors(self.model.setup.device, inputs)
        for indices in minibatches:
            features, action_mask, *others = (tensor[indices] for tensor in tensors)
            log_probs, logits, _ = self.model.evaluate_actions(features, action_mask, *others)
            loss = self._compute_mask_loss(logits, action_mask, mask_penalty) - log_probs.mean()
            self._apply_gradients(loss, learning_rate)

    def compute_loss(self, weights: LossWeights, *columns: Tensor) -> Tensor:
        """Compute value loss - clipped surrogate objective - entropy bonus + penalties.

        `columns` are the rows of one minibatch, of the columns that `step` takes.
        """
        *inputs, old_log_probs, advantages, returns = columns
        action_mask = inputs[1]
        log_probs, logits, values = self.model.evaluate_actions(*inputs)
        ratios = (log_probs - old_log_probs).exp()
        clipped_ratios = ratios.clamp(1 - weights.clip, 1 + weights.clip)
        surrogate = torch.minimum(ratios * advantages, clipped_ratios * advantages).mean()
        loss = mse_loss(values, returns) - surrogate
        if self.model.setup.several_actions:
            probs = logits.sigmoid()
            entropy = binary_cross_entropy_with_logits(logits, probs, action_mask, reduction="sum")
            if weights.act_penalty or weights.log_barrier or weights.prior:
                barriers = softplus(logits) + softplus(-logits)
                penalties = weights.act_penalty * probs
                if weights.prior:
                    targets, is_penalized, scales = to_tensors(
                        self.model.setup.device, weights.prior
                    )
                    cross_entropies = softplus(logits) - targets * logits
                    penalties = penalties * is_penalized + scales[:, None] * cross_entropies
                penalties = penalties + weights.log_barrier * barriers
                loss = loss + (penalties * action_mask).sum() / len(values)
        else:
            entropy = -(logits.exp() * logits).sum()
        loss = loss - weights.entropy / len(values) * entropy
        return loss + self._compute_mask_loss(logits, action_mask, weights.mask_penalty)

    def _compute_mask_loss(
        self, logits: Tensor, action_mask: Tensor, mask_penalty: float
    ) -> Tensor | float:
        """Penalize high masked logits: without a mask, a policy takes each action above 0."""
        if not (mask_penalty and self.model.setup.several_actions):
            return 0.0
        excess = (logits - MASK_MARGIN).relu() * (1 - action_mask)
        return mask_penalty / len(logits) * excess.sum()

    def _apply_gradients(self, loss: Tensor, learning_rate: float) -> None:
        self._optimizer.param_groups[0]["lr"] = learning_rate
        apply_gradients(self._optimizer, loss, MAX_GRADIENT_NORM)
        self.model.apply_extra_gradients(learning_rate)
