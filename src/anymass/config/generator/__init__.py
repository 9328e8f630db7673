"""Generating an initial config from the names and contents of event files."""
