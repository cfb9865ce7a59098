"""Sampling a host's syscalls for `rules impact`."""
