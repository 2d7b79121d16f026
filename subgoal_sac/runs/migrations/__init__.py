"""Reads what earlier releases stored. It runs at loading, and never changes the stored files."""
