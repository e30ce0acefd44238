"""Prioritized Level Replay (PLR)."""
