"""Growing shallow trees on gradients without sorted lists of their own. The trees are exactly the same.

A *bin* is a stretch of a variable's sorted column: one value, or if there are many, some neighbouring ones.
One pass over a node's rows gives its sums by bin. Those give the gain of each cut between two bins, and
bound every cut inside one. Only the few bins that may hold the best cut are then read row by row.
"""
