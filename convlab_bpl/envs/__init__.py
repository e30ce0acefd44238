"""Environments: settings, goal splits, the vector environment and its trajectory buffer."""
