"""Multi-domain tasks that a TOML file defines, with one table for each domain."""
