"""The steps of build_packages.py. docs/install.md describes what they make."""
