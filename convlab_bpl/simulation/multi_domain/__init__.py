"""The simulator of tasks with several domains, such as MultiWOZ."""
