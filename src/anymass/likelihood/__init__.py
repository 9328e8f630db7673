"""Binning, templates, the binned likelihood and its minimizer."""
