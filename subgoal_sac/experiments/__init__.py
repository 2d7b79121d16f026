"""Many runs at once: sweeps and reports."""
