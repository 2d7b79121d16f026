"""A run's policy and reward outside the trainer: `load_policy`, exports and the server."""
