"""The names of each learner's options."""

from gputree.ensemble.learners import LEARNERS

OPTIONS = {name: learner.options() for name, learner in LEARNERS.items()}
