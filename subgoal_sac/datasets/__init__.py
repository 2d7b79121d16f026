"""Demo sets: recording, reading and keyframes."""
