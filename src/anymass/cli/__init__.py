"""The `anymass` command. Each subcommand parses its arguments, calls a function and saves."""

import io
import sys

import click

from anymass._version import __version__
from anymass.cli.apply import apply_command
from anymass.cli.compare import compare_command
from anymass.cli.export import export_command
from anymass.cli.flatten import flatten_command
from anymass.cli.init import init_command, schema_command
from anymass.cli.run import demo_command, run_command
from anymass.cli.search import search_command
from anymass.cli.termination import exit_on_sigterm
from anymass.cli.vlq import vlq_group
from anymass.errors import AnymassError
from anymass.threads import limit_libraries


@click.group(
    commands=[
        demo_command,
        init_command,
        schema_command,
        run_command,
        apply_command,
        compare_command,
        search_command,
        flatten_command,
        export_command,
        vlq_group,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="anymass")
def command_group() -> None:
    """One classifier for every mass, and a cut that keeps the background's shape."""


def main() -> None:
    exit_on_sigterm()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal encoding has σ and χ.
        sys.stdout.reconfigure(errors="replace")
    try:
        limit_libraries()
        command_group(prog_name="anymass")
    except (AnymassError, OSError) as error:
        sys.exit(f"Error: {error}")
