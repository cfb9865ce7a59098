"""Kernel-side programs. This package holds data only."""
