"""Gradient boosting with Newton steps."""
