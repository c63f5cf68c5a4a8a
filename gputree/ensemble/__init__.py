"""Boosting and bagging: they build batches for the engine, and count the votes of the trees."""
