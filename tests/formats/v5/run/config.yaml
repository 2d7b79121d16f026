run:
  env_name: drawer-close
  experiment_name: drawer-close
  seed: 0
  num_envs: 1
  randomize_initial_state: true
  init_from: ''
  encoder: timm/resnet18.a1_in1k
  precision: int8
  device: cpu
  versions:
    python: 3.11.7
    subgoal-sac: 0.1.0
    torch: 2.14.1
    timm: 1.0.32
    diffusers: 0.43.0
    onnxruntime: 1.32.0
    numpy: 2.4.6
    mujoco: 3.3.0
    metaworld: 3.1.2
    robosuite: 1.5.1
save_dir: runs
num_train_steps: 400
num_seed_steps: 160
replay_buffer_capacity: 400000
eval_frequency: 1200
checkpoint_frequency: 400
log_frequency: 200
num_eval_episodes: 1
num_validation_episodes: 1
quick_evaluation: false
save_video: false
threshold_for_vgen: 0.0
stop_when_solved: 0.0
epsilon: 0.2
sample_per_seq: 3
episode_length: 80
settle_steps: 0
action_repeat: 4
frame_stack: 1
chunk_len: 1
action_execute_dim: 1
base_policy: follow
use_sac: true
use_hand: true
use_success_flag: true
cores: 0
cudnn_deterministic: false
cudnn_benchmark: true
demos:
  path: ''
  reader: ''
  episodes: 2
  cache_dir: datasets
  task: auto
  split: auto
  keep_failed: false
  camera: auto
  crop: center
  flip: none
  swap_colours: false
  check: true
  use_actions: false
  use_poses: auto
guide:
  fit_updates: 50
  input_noise: 0.5
practice:
  steps: 240
  refit_frequency: 80
  noise: 0.3
  search: 9.0
  reach: 0.25
  early_switch: 0.9
env:
  robot: Panda
  initial_states: ''
  task_config: demo_clean
  python: ''
  proprio: ''
  kwargs: '{}'
  gripper: auto
  min_agent_steps: 25
render:
  camera: corner4
  image_size: 32
  quality: smooth
  goal_markers: true
  fit: crop
encoder:
  name: timm/resnet18.a1_in1k
  features: map
  projection_dim: 2
  subgoal_dim: 2
  precision: int8
embedding:
  loss: time
  fit_updates: 50
  refit_frequency: 500
  refit_updates: 20
  failure_weight: 0.2
  input_noise: 0.4
  coarse_noise: 2.0
reward:
  progress: 1.0
  success: 1.0
  distance: 0.0
  hit: 0.0
  finish: 0.0
  shortcut: 0.0
  extra: ''
reward_model:
  source: ''
  max_frames: 0
  relative: false
  stop_votes: 0
  success_threshold: 0.65
  timeout_s: 120.0
sac:
  hidden_dim: 4
  hidden_depth: 2
  layer_norm: true
  batch_size: 32
  discount: 0.95
  n_step: 3
  init_temperature: 0.01
  target_entropy: -1.4
  actor_lr: 0.001
  critic_lr: 0.001
  alpha_lr: 0.001
  critic_tau: 0.02
  updates_per_step: 1
  actor_update_frequency: 2
  guide_weight: 10.0
  residual_scale: 0.3
  compile: false
keypoints:
  count: 2
  starts: 4
  updates: 20
tracker:
  replan: true
  hand_tolerance: 3.0
  object_tolerance: 1.5
  scatter: 2.0
  stray_steps: 2
  patience: 3
diffusion:
  updates: 100
  sampling_steps: 8
  temperature: 0.3
planner:
  model: subgoals
  duration: 0.65
  overshoot: 0.17
  source: ''
  pipeline_options: '{}'
  text_encoder: sentence-transformers/all-MiniLM-L6-v2
  image_size: 32
  patch: 4
  width: 16
  stages: 1,1,2
  layers: 1
  batch_size: 4
  lr: 0.002
  ema_decay: 0.98
  shift: 1
  updates: 30
  sampling_steps: 1
  self_improve: true
  step_size: 1.5
  cache_dir: checkpoints/planners
switch:
  check_frequency: 80
  guard: false
  redraws: 1
  collapse: 1.0
parts:
  planner: ''
  tracker: ''
  controller: ''
