"""Joins simulators, encoder, reward, agent and planner into a run."""
