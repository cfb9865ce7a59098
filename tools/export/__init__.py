"""Formats for other programs: metrics and tables. Nothing here measures."""
