"""Audit rules as the kernel holds them and as people write them."""
