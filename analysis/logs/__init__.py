"""What an audit log holds, who fills it, and which exclusions would stop that."""
