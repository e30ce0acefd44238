"""Sweeps: grids of runs, trained on this machine or on a cluster."""
