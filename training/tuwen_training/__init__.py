"""Data sets, losses, schedules, the training loop and metrics."""
