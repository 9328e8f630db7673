"""Writers of models and likelihoods for other runtimes."""
