"""ROC curves, the closure test and feature importance."""
