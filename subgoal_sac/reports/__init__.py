"""A run's page, and the tables and figures of many runs."""
