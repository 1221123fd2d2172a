"""The command line. Commands import what they need when they run, which keeps `--help` and lookups quick."""

import atexit
import gc
import io
import json
import os
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn

import typer

from tokenloom import __version__, stopping
from tokenloom.cli import dashboard, deployment, evaluation, exports, maintenance, registry, sources, training
from tokenloom.cli.help import Command, Group
from tokenloom.errors import TokenloomError
from tokenloom.reporting.escapes import printable

_ENVIRONMENT_DEFAULTS = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # its own allocator keeps what other threads freed
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "PYDANTIC_DISABLE_PLUGINS": "__all__",  # looking for them opens every installed package
}
_INTERRUPTED = 130  # Typer turns Ctrl-C into this status

app = typer.Typer(
    name="tokenloom",
    help="Turn a team's text into a versioned Hugging Face tokenizer. Start with `tokenloom demo`.",
    cls=Group,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _add_commands() -> None:
    """Add every module's commands to the app, each with a class that groups the options in its help."""
    for module in (training, sources, registry, evaluation, exports, maintenance, deployment, dashboard):
        for command in module.commands.registered_commands:
            if command.cls is None or not issubclass(command.cls, Command):
                command.cls = Command
        app.add_typer(module.commands)


_add_commands()


@cache
def _parser() -> Any:
    """Typer would build it again, from the signatures of all commands, for each one that a process runs."""
    return typer.main.get_command(app)


def _spread(arguments: Sequence[str]) -> list[str]:
    """Rewrite `--on a b` as `--on a --on b`. The parser takes one value an option, and a shell's glob gives many."""
    spread: list[str] = []
    for argument in arguments:
        follows_a_source = len(spread) >= 2 and spread[-2] == "--on"
        if follows_a_source and not argument.startswith("-"):
            spread.append("--on")
        spread.append(argument)
    return spread


def _fail(arguments: Sequence[str], code: str, message: str, status: int) -> int:
    """Print an error, as JSON too if that was asked for, and return the exit status."""
    if "--json" in arguments:
        print(json.dumps({"error": {"code": code, "message": message}}))
    print(f"Error: {printable(message)}", file=sys.stderr)
    return status


def _configure_process() -> None:
    """Set up the libraries, the interpreter and standard output for one command."""
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    # Most objects are modules' own, which the collector would search again and again, and once more at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # A thread that returns from compiled code waits this long for another to hand Python over. The default is 5 ms.
    sys.setswitchinterval(0.0005)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
    if list(arguments) == ["--version"]:
        print(f"tokenloom {__version__}")
        return 0
    _configure_process()
    try:
        returned = _parser().main(_spread(arguments) or ["--help"], prog_name="tokenloom", standalone_mode=False)
        status = int(returned or 0)
    except TokenloomError as error:
        return _fail(arguments, error.code, str(error), error.exit_status)
    except typer.TyperException as error:
        return _fail(arguments, "bad_input", error.format_message(), 2)
    except (typer.Abort, KeyboardInterrupt):
        status = _INTERRUPTED
    except Exception as error:
        if "--verbose" in arguments:
            raise
        return _fail(arguments, "error", f"{type(error).__name__}: {error}", 1)
    if status == _INTERRUPTED:
        return _fail(arguments, "interrupted", "Interrupted.", status)
    return status


def program() -> NoReturn:
    """Run the command in `sys.argv`, and end the process."""
    stopping.end_process(main())
