"""The fitted tree: its tables, predictions, text, plots and files."""
