"""The trainer, checkpoints, run directories, provenance and loggers."""
