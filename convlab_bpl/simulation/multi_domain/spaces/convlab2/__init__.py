"""ConvLab-2's MultiWOZ features and actions, for comparing methods. No preconditions apply."""
