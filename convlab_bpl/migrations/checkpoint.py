"""Upgrades the trainer's state in a `checkpoint.pt` of format 1 or 2.

The tables are keyed by the names of built-in classes. An entry applies to that class and its
subclasses, so the attributes of a custom class keep their names.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from convlab_bpl.core.components import Checkpointable, is_built_in

State: TypeAlias = dict[str, Any]

# The current name of each old key, or None for a key that is no longer saved.
_RENAMED_KEYS: dict[str, dict[str, str | None]] = {
    "ACL": {"picks": "sample_counts", "stage_of": "goal_stages"},
    "BPL": {"shortened": None},
    "DDQ": {"imagined": "model_buffer"},
    "GoalUse": {
        "recent": "recent_counts",
        "dialogues": "episode_count",
        "shortened": "shortened_count",
        "pairs": "pair_count",
        "repeats": "repeat_count",
    },
    "HRL": {"signs": None, "options_played": None},
    "LearningProgress": {"task_of": "goal_tasks", "fast": "fast_average", "slow": "slow_average"},
    "PLR": {"played_at": "last_episode_indices"},
    "PPO": {
        "dialogues": "episode_count",
        "rate_share": "learning_rate_scale",
        "feature_deviation": "feature_std",
    },
    "QFunction": dict.fromkeys(("device", "ceiling", "network", "target", "gradients", "gradient")),
    "Recorded": {"assigned": "assigned_count"},
    "ReplayBuffer": {"added": "added_count"},
    "SDPL": {
        "kept": "stored_episodes",
        "plays": "episode_counts",
        "scored": "scoring_count",
        "since_rescoring": "episodes_since_rescoring",
    },
    "Trainer": {},
    "VACL": {"returns": "mean_returns", "failing": "level_failed"},
    "WorldModel": {"flags": "is_binary", "heads": None},
}
# The keys that format 1 lacks, which keep the values of a new run.
_ADDED_KEYS = {
    "MLPActorCritic": ("critic", "slot_weights", "feature_mean", "feature_std"),
    "PPO": ("learning_rate_scale",),
    "SDPL": ("stored_episodes", "scorer", "episodes_since_rescoring"),
    "StatePredictor": ("mean_error",),
    "Trainer": ("goal_use", "recording"),
}


def upgrade_state(component: Any, state: State, make_playable: Callable[..., np.ndarray]) -> State:
    """Return `state`, of format 1 or 2, as `component.load_state_dict` expects it.

    Args:
        component: A newly created `Checkpointable`, such as the trainer. It is not modified.
        make_playable: `goals.subgoals.make_playable`, which this layer cannot import.
    """
    defaults: State = {}
    for class_name in (cls.__name__ for cls in type(component).__mro__ if is_built_in(cls)):
        new_names = _RENAMED_KEYS.get(class_name, {})
        state = {name: value for key, value in state.items() if (name := new_names.get(key, key))}
        defaults |= {key: component.state_dict()[key] for key in _ADDED_KEYS.get(class_name, ())}
        match class_name:
            case "Trainer":  # both formats reported the domains of the whole pool
                state["trained_domains"] = component.curriculum.pool.slots.any(axis=(0, 2))
            case "QFunction":  # format 1 has tensors
                state = {key: np.asarray(value) for key, value in state.items()}
            case "SDPL" if "stored_episodes" not in state:
                # Format 1 wrote 0 for no score. Its scores last until the first rescoring.
                is_scored = np.arange(state["scores"].shape[1]) < state["episode_counts"][:, None]
                state["scores"] = np.where(is_scored, state["scores"], np.nan)
            case "BPL":
                # A subgoal of format 1 may lack booking slots or prerequisites.
                rng = np.random.default_rng(0)
                rng.bit_generator.state = state["rng"]
                state["subgoals"] = make_playable(component.pool, state["subgoals"], rng)
                state["is_shortened"] = state["subgoals"].sum(axis=(1, 2)) < state["slot_counts"]
                state["rng"] = rng.bit_generator.state
            case "PPO":
                _upgrade_ppo(state)
            case "WorldModel":
                state = _upgrade_world_model(state)
    for name, child in vars(component).items():
        if isinstance(child, Checkpointable) and name in state:
            state[name] = upgrade_state(child, state[name], make_playable)
    return defaults | state


def _upgrade_ppo(state: State) -> None:
    """Nest the networks under `model`, and divide torch's Adam state between them."""
    model_keys = state.keys() & {"network", *_ADDED_KEYS["MLPActorCritic"]}
    model = state["model"] = {key: state.pop(key) for key in model_keys}
    optimizer, actor, critic = state.pop("optimizer"), model["network"], model.get("critic")
    state["updater"] = {
        "actor_adam": _convert_adam_state(optimizer, actor),
        "critic_adam": critic and _convert_adam_state(optimizer, critic, first_index=len(actor)),
    }


def _upgrade_world_model(state: State) -> State:
    """Format 1 has a torch module and its optimizer. Format 2 has Adam's state at the top level."""
    if "network" in state:
        state["weights"] = _flatten_tensors([*state["network"].values()])
        adam = _convert_adam_state(state["optimizer"], state["network"])
    else:
        adam = {
            "exp_avg": state["means"],
            "exp_avg_sq": state["squares"],
            "step_count": state["steps"],
        }
    return {"weights": state["weights"], "is_binary": np.asarray(state["is_binary"]), "adam": adam}


def _convert_adam_state(optimizer: State, network: State, first_index: int = 0) -> State:
    """Return `FlatAdam`'s state for `network`, whose parameters start at `first_index`."""
    # Torch has no state for a parameter before its first gradient.
    states = [
        optimizer["state"].get(index, {"step": 0, "exp_avg": zeros, "exp_avg_sq": zeros})
        for index, zeros in enumerate((p.new_zeros(p.shape) for p in network.values()), first_index)
    ]
    moments = {key: _flatten_tensors([s[key] for s in states]) for key in ("exp_avg", "exp_avg_sq")}
    return moments | {"step_count": int(states[0]["step"])}


def _flatten_tensors(tensors: Sequence[Any]) -> np.ndarray:
    return np.concatenate([np.asarray(tensor).ravel() for tensor in tensors])
