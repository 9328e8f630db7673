"""The fitted model as plain arrays: folds, evaluation, thresholds and the file format."""
