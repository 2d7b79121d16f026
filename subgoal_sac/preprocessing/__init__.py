"""From demos on disk to keyframes and features."""
