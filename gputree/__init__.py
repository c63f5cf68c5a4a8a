"""Exact CART trees, as in R's rpart and adabag, on CPU threads or CUDA."""
