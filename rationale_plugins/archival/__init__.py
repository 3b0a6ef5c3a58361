"""Archive reading and writing."""
