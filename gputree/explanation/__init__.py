"""Why a tree or an ensemble predicts what it does."""
