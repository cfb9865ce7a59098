"""What auditlens's own work would log on a host, and whether the host has room for it."""
