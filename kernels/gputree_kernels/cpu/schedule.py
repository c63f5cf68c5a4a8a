"""The places in `work.steps`: the steps of growth, and the searches that they call."""

N_PLACES = 12
PLANT, MEASURE, DRAW, SEARCH, CHOOSE, IMITATE, DIVIDE, FOLLOW, SORT, SINGLE_CUTS, CLASS_CUTS, LEVELS = range(
    N_PLACES
)
