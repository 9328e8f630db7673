"""Events as arrays: inputs, folds, weights, duplicates, histograms and signal hypotheses."""
