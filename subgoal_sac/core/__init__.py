"""What all other parts share: records, seeds, errors, files, signals and devices."""
