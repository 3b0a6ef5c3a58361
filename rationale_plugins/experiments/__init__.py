"""Experiment specs, the task graph and the scheduler."""
