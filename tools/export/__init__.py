"""Records and live readings, for other programs."""
