"""A run's policy and reward, offered to other programs."""
