"""Manipulation from a few demo videos: SAC on frozen features, guided by visual subgoals."""
