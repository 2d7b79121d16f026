"""Any policy that predicts chunks of actions, our own diffusion policy among them."""
