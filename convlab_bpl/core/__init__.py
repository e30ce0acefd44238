"""Infrastructure that is independent of dialogues."""
