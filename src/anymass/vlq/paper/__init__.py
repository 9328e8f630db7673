"""A reproduction of the classifiers, figures and claims of arXiv:2503.20926."""
