"""Assertions on whole trees."""

from pandas.testing import assert_frame_equal, assert_series_equal


def assert_same_tree(a, b):
    """Two fitted trees agree to the last bit."""
    for part in ("frame", "splits", "cptable"):
        assert_frame_equal(getattr(a, part), getattr(b, part), check_exact=True, obj=part)
    assert_series_equal(a.where, b.where, check_exact=True, obj="where")
