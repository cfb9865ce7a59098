"""Views of analysis results."""
