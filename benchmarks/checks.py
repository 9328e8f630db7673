"""The command-line argument and the exit status that the benchmarks share."""

import argparse
import sys
from pathlib import Path


def make_argument_parser(description: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def get_data_directory(description: str) -> Path:
    """Return the DATA argument as an absolute path. `description` is the text of --help."""
    parser = make_argument_parser(description)
    parser.add_argument("data", type=Path, help="the directory of samples; see docs/benchmarks.md")
    return parser.parse_args().data.resolve()


class Checks:
    """Records requirements, and exits with an error at the end of the block if any failed.

    A failure does not stop the benchmark, so all of its figures are printed.
    """

    def __enter__(self):
        self.requirement_count, self.failures = 0, []
        return self

    def require_condition(self, condition, description: str) -> None:
        self.requirement_count += 1
        if not condition:
            self.failures.append(description)

    def __exit__(self, exception_type, *_):
        if exception_type is None:
            passed_count = self.requirement_count - len(self.failures)
            print(f"\n{passed_count} of {self.requirement_count} requirements met")
            if self.failures:
                sys.exit("Failed: " + "; ".join(self.failures))
