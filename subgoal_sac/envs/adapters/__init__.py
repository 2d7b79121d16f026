"""An adapter for each simulator."""
