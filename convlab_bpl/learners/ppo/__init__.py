"""Proximal Policy Optimization (PPO)."""
