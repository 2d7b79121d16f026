# The defaults, scaled down to the toy task of docs/tutorial.md.
render: {image_size: 64}
encoder: {name: "my_encoder:coarse_pixels", precision: float32, projection_dim: 16}
num_train_steps: 6000
num_seed_steps: 600
num_eval_episodes: 20
num_validation_episodes: 10
stop_when_solved: 0.9
practice: {steps: 2400, refit_frequency: 600}
switch: {check_frequency: 600}
keypoints: {updates: 150}
diffusion: {updates: 700}
planner: {updates: 100}
guide: {fit_updates: 600}
