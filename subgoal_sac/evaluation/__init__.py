"""The rollout runner, and all that is measured with it."""
