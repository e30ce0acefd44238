"""Train Stable-Baselines3's PPO with a goal curriculum, and evaluate it on the test goals."""

import argparse

import torch
from stable_baselines3 import PPO

from convlab_bpl import compare
from convlab_bpl.gym import save_result
from convlab_bpl.gym.sb3 import DialogueVecEnv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--curriculum", default="bpl-ar", help="A curriculum, a preset, or none.")
parser.add_argument("--domains", default="3")
parser.add_argument("--steps", type=int, default=200_000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", default="runs/sb3")
args = parser.parse_args()

torch.set_num_threads(1)
# The base reward divided by max_turns (40), which keeps PPO's value targets near [-1, 2].
reward_settings = {"turn_cost": 1 / 40, "success_reward": 2, "failure_reward": -1}
goal_settings = {"domains": args.domains, "training_goals": 500, "seed": args.seed}
env = DialogueVecEnv(128, args.curriculum, **goal_settings, **reward_settings)
ppo_settings = {"learning_rate": 0.005, "n_steps": 16, "batch_size": 512, "n_epochs": 2}
model = PPO("MlpPolicy", env, gae_lambda=0.9, seed=args.seed, **ppo_settings)
model.learn(args.steps)


def predict_actions(observations, action_masks):
    return model.predict(observations, deterministic=True)[0]


[result] = compare(predict_actions, domains=args.domains)
method = f"sb3-ppo+{args.curriculum}"
output_path = f"{args.out}/{method}-{args.domains}-seed{args.seed}.csv"
save_result(output_path, result, method, args.seed, env.curriculum.dialogues)
print(f"Strict success {result['strict_success']:.3f}. Wrote {output_path}")
