"""Assertions on whole trees."""

from pandas.testing import assert_frame_equal, assert_series_equal

FRAME = ["var", "n", "wt", "dev", "yval", "complexity", "ncompete", "nsurrogate"]
SPLITS = ["node", "role", "var", "threshold", "left", "improve", "adj", "count"]


def assert_same_tree(a, b):
    """Two fitted trees agree to the last bit."""
    for part in ("frame", "splits", "cptable"):
        assert_frame_equal(getattr(a, part), getattr(b, part), check_exact=True, obj=part)
    assert_series_equal(a.where, b.where, check_exact=True, obj="where")


def assert_close(a, b, part):
    """Two tables hold the same labels and figures, apart from rounding and column types."""
    a, b = (table.astype(object).infer_objects().rename(index=str) for table in (a, b))
    a, b = (table.rename_axis(index=None, columns=None) for table in (a, b))
    lenient = {"check_dtype": False, "check_index_type": False, "check_column_type": False}
    assert_frame_equal(a, b, check_exact=False, rtol=1e-7, atol=1e-9, obj=part, **lenient)


def assert_close_tree(a, b):
    """Two trees agree apart from rounding. Either may be the naive reference."""
    assert_close(a.frame[FRAME], b.frame[FRAME], "frame")
    assert_close(*(fit.splits[SPLITS].reset_index(drop=True) for fit in (a, b)), "splits")
    assert_close(*(fit.cptable.dropna(axis=1, how="all").reset_index(drop=True) for fit in (a, b)), "cptable")
    for part in ("where", "variable_importance"):
        assert_close(*(getattr(fit, part).sort_index().to_frame(part) for fit in (a, b)), part)


def splits_of(fit, node, *roles):
    """A node's splits in the given roles, by variable."""
    splits = fit.splits
    return splits[(splits["node"] == node) & splits["role"].isin(roles)].set_index("var")
