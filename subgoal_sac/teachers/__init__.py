"""The follower of plans, imagined episodes, and exploration noise."""
