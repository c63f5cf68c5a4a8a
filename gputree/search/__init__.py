"""Cross-validating a grid of options."""
