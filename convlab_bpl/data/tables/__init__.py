"""Readers of users' entity tables."""
