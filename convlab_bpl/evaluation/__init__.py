"""The evaluation loop, its metrics, and policy loading by name."""
