"""Facts about the running host, read without changing it."""
