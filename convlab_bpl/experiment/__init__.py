"""The entry points: load a config, train, compare, replay and export."""
