"""The command line. Commands import what they need when they run, which keeps `--help` and lookups quick."""

import atexit
import gc
import io
import json
import os
import sys
from collections.abc import Sequence

import typer

from tokenloom import __version__
from tokenloom.cli import dashboard, deployment, evaluation, exports, maintenance, registry, sources, training
from tokenloom.cli.help import Command, Group
from tokenloom.errors import TokenloomError
from tokenloom.reporting.escapes import printable

_SETTINGS = {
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
for _module in (
    training,
    sources,
    registry,
    evaluation,
    exports,
    maintenance,
    deployment,
    dashboard,
):
    for _command in _module.commands.registered_commands:
        _command.cls = _command.cls if issubclass(_command.cls or object, Command) else Command
    app.add_typer(_module.commands)


def _spread(arguments: Sequence[str]) -> list[str]:
    """`--on a b` as `--on a --on b`: the parser takes one value an option, and a shell's glob gives many."""
    spread: list[str] = []
    for argument in arguments:
        if spread[-2:-1] == ["--on"] and not argument.startswith("-"):
            spread.append("--on")
        spread.append(argument)
    return spread


def _fail(arguments: Sequence[str], code: str, message: str, status: int) -> int:
    if "--json" in arguments:
        print(json.dumps({"error": {"code": code, "message": message}}))
    print(f"Error: {printable(message)}", file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if list(arguments) == ["--version"]:
        print(f"tokenloom {__version__}")
        return 0
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    # Most objects are modules' own, which the collector would search again and again, and once more at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # A thread that returns from compiled code waits this long for another to hand Python over. The default is 5 ms.
    sys.setswitchinterval(0.0005)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = int(app(_spread(arguments) or ["--help"], prog_name="tokenloom", standalone_mode=False) or 0)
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
    return _fail(arguments, "interrupted", "Interrupted.", status) if status == _INTERRUPTED else status
