"""Trying rule sets on a real kernel: the same workload under each, and the events compared."""
