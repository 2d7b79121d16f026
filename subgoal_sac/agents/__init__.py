"""Soft actor-critic and its replay."""
