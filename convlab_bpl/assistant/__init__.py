"""Text sessions with a policy, and the confirmation of transactions."""
