"""A run's folder: its config, scores, checkpoints, logs and videos."""
