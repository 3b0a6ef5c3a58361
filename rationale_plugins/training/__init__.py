"""The trainer, the evaluator and the run directory."""
