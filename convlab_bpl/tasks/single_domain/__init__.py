"""Single-domain tasks, which run on the simulator of the Microsoft Dialogue Challenge."""
