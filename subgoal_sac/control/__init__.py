"""The base policies that turn a plan into actions, and exploration around a plan."""
