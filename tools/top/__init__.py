"""The live profile: timer samples throughout, and probes in bursts."""
