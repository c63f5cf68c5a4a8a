"""Ensembles: learners grow trees on the engine, and one additive model adds them up."""
