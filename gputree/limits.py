"""The largest inputs that gputree accepts. docs/limits.md lists them for users."""

# An entry of a sorted list holds a row number in 30 bits.
MAX_ROWS = 1_000_000_000
MAX_COLUMNS = 100_000
# A split on a factor stores a byte for each of its levels.
MAX_LEVELS = 100_000
MAX_CLASSES = 1_000
MAX_FORMULA_LENGTH = 1_000_000
MAX_FORMULA_NESTING = 50
# In one term. It bounds the recursion of everything that walks an expression.
MAX_FORMULA_OPERATORS = 100
MAX_TREES = 1_000_000
MAX_GRID_CELLS = 1_000_000
MAX_MODEL_BYTES = 8 * 2**30
# Of a baseline hazard. One with more event times is thinned.
MAX_KNOTS = 4096
MAX_PLOTTED_LEAVES = 256
# Risks are sums of weight times squared response, which must stay finite.
MAX_MAGNITUDE = 1e90
