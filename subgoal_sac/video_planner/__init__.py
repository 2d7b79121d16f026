"""A diffusion model from the first frame of an episode to its keyframes."""
