"""The terminal front end of the assistant."""
