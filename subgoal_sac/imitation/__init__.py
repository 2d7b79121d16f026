"""From videos to a base policy: pose estimation, aligned paths and inverse dynamics."""
