"""Input validation, class balancing, k-fold cross-fitting, and the tree and network learners."""
