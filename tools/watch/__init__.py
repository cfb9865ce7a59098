"""The flight recorder: it follows audit all the time, and writes a record of each incident."""
