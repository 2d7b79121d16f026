"""Plans: the demos' paths moved to the objects, and the models that generate others."""
