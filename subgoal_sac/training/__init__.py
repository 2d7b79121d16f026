"""Orders the steps of a run."""
