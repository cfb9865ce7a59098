"""Loaders for the BPF programs."""
