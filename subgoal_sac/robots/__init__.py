"""What calibration finds out about a robot: its pose, its gripper and its inverse dynamics."""
