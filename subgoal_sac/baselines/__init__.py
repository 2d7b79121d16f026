"""The diffusion policy, which is cloned from demos with actions."""
