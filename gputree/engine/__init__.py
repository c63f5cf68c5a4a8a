"""Growing batches of trees, pruning them, and scoring their held-out rows."""
