"""All that a run has learned, and the agent that is built from it."""
