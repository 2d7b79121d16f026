"""What is read off the frozen encoder's maps: object keypoints, and the robot's own pose."""
