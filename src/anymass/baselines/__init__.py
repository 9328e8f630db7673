"""The methods to compare with: the paper's classifiers, pNNs and rectangular cuts."""
