"""Reading audit logs: the native scanner, and the files and streams that feed it."""
