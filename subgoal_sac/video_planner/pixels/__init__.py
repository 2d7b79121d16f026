"""A video diffusion model of pixels, with a regression as its prior."""
