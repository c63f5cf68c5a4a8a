"""The CPU back end: the loops over segments, and the threads that share them."""
