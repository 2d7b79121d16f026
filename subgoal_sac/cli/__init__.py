"""The command line. Heavy imports wait until the flags have been checked."""
