"""Runs the command line, as `python -m tokenloom`."""

import sys

from tokenloom.errors import NotInstalledError, require_full_install

try:
    require_full_install("The command line")
except NotInstalledError as error:
    sys.exit(f"Error: {error}")

from tokenloom.cli import program

program()
