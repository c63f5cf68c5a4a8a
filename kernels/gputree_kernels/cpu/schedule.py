"""The places in `work.steps`: the steps of growth, and the searches that they call."""

PLANT, MEASURE, DRAW, GUIDE, SKETCH, SEARCH, CHOOSE, IMITATE, DIVIDE, FIND_LEAVES = range(10)
SORT, SCREEN, SINGLE_CUTS, CLASS_CUTS, LEVELS, N_PLACES = range(10, 16)
