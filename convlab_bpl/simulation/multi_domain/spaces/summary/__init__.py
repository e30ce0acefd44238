"""The summary space: domain-independent features, and actions with safety preconditions."""
