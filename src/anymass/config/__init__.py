"""The typed config, its YAML reader, and the generator behind `anymass init`."""
