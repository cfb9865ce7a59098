"""What `watch` makes of its readings: when an incident begins and ends, and what caused it."""
