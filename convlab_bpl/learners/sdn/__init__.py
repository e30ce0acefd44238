"""The Subgoal Discovery Network (SDN)."""
