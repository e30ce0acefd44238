"""The HTTP server for a policy, and the parts that the study's server shares with it."""
