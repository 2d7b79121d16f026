"""Records, seeds, errors and task names, which all other parts share."""
