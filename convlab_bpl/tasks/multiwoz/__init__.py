"""The MultiWOZ task, whose user, tracker and evaluator behave as ConvLab-2's do."""
