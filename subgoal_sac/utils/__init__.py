"""Files, signals, devices and timing."""
