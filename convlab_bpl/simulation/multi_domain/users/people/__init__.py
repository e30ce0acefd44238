"""The `people` user, with behaviors that occur in MultiWOZ and that the agenda user lacks."""
