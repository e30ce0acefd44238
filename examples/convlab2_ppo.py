"""Train ConvLab-2's PPO, with its multi-process sampler, on BPL's goals and rewards.

This takes hours. `convlab-bpl train --space convlab2` trains the same network in under a minute.
"""

import logging
import warnings
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import torch

from convlab_bpl.convlab2 import BPLUserPolicy

with warnings.catch_warnings(action="ignore"):  # ConvLab-2 targets Python 3.6
    from convlab2.dialog_agent import PipelineAgent
    from convlab2.dialog_agent.env import Environment
    from convlab2.dst.rule.multiwoz import RuleDST
    from convlab2.evaluator.multiwoz_eval import MultiWozEvaluator
    from convlab2.policy.ppo import PPO
    from convlab2.policy.ppo.train import sample

# At module level, so that it applies to spawned samplers. The simulated user logs a warning for
# each invalid act of an untrained policy.
logging.disable(logging.WARNING)
warnings.filterwarnings("ignore", module="convlab2")

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--acts", type=int, default=1024, help="transitions per epoch")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--load", metavar="STEM", help="initialise from STEM_ppo.pol.mdl")
    parser.add_argument("--no-curriculum", action="store_true", help="train on full goals")
    parser.add_argument("--out", default="runs/convlab2-ppo")
    args = parser.parse_args()
    # ConvLab-2's `load` silently keeps random weights if the file is missing.
    if args.load and not Path(f"{args.load}_ppo.pol.mdl").is_file():
        parser.error(f"--load must name a checkpoint, but there is no file {args.load}_ppo.pol.mdl")

    # This replaces RulePolicy(character="usr"); the rest is standard ConvLab-2.
    # The preset `ppo` has no curriculum and the same reward.
    user = BPLUserPolicy(curriculum="ppo" if args.no_curriculum else "bpl-af", seed=0)

    user_agent = PipelineAgent(None, None, user, None, "user")
    environment = Environment(None, user_agent, None, RuleDST(), MultiWozEvaluator())
    policy = PPO(is_train=True)
    policy.save_dir = args.out
    if args.load:
        policy.load(args.load)
    for epoch in range(args.epochs):
        batch = sample(environment, policy, args.acts, args.processes)
        columns = batch.state, batch.action, batch.reward, batch.mask
        states, actions, rewards, masks = (torch.from_numpy(np.stack(c)) for c in columns)
        device = next(policy.policy.parameters()).device
        tensors = (tensor.to(device) for tensor in (states, actions, rewards, masks.float()))
        policy.update(epoch, len(masks), *tensors)
        # A terminal transition has mask 0, and a positive reward only on strict success.
        successes = (rewards[masks == 0] > 0).float()
        summary = f"epoch {epoch}: success {successes.mean():.2f} in {len(successes)} dialogues"
        metrics = (f"{name} {value:g}" for name, value in user.curriculum.report().items())
        print(summary, *metrics, sep=", ")
    policy.save(args.out, "last")
