"""Progress through subgoals, as a reward."""
