"""Find out what Linux audit costs a host, why, and what to change."""

__version__ = "0.1.0"
