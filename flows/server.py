"""A Prefect server for a command that finds none configured.

Prefect can start one itself, but only after its own import, with no lock around the first
migration, and it leaves the server running when the command is killed. This one is imported in a
child while the command imports, and ends when its standard input closes.
"""

import gc
import logging
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tokenloom.errors import InputError, StorageError

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_EMBEDDED = {
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "0.5",
}
_START_SECONDS = 180
# Prefect's own settings try each call for over a minute, and a run that has lost its server makes several.
PATIENCE = {"PREFECT_CLIENT_MAX_RETRIES": "2", "PREFECT_API_REQUEST_TIMEOUT": "10"}


def without_telemetry() -> None:
    """Turns Prefect's telemetry off, unless the user has set it. Call it before Prefect is imported."""
    for name, value in _NO_TELEMETRY.items():
        os.environ.setdefault(name, value)


def is_in_flow() -> bool:
    """Whether the caller is in a Prefect flow or task already, whose server a run must share."""
    context = sys.modules.get("prefect.context")
    if context is None:
        return False
    return bool(context.FlowRunContext.get() or context.TaskRunContext.get())


@contextmanager
def quiet_console() -> Iterator[None]:
    """Keeps Prefect's log off the terminal. Its server still gets it."""
    import prefect.main  # noqa: F401  (this sets the handlers up)

    handlers = [handler for handler in logging.getLogger().handlers if handler.name == "console"]
    silence = logging.Filter("nothing")
    for handler in handlers:
        handler.addFilter(silence)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(silence)


def tell(announce: Callable[[Any], None]) -> None:
    """Announces an event, if a server is configured, by calling `announce` with the module `publishing`.

    Errors are ignored, since what is announced has happened anyway.
    """
    if os.environ.get("PREFECT_API_URL"):
        without_telemetry()
        with suppress(Exception), quiet_console():
            from tokenloom.tasks import draining, publishing

            announce(publishing)
            if not is_in_flow():
                draining.flush()  # or Prefect would do so at exit, with a warning on the terminal


@contextmanager
def impatient() -> Iterator[None]:
    """Makes Prefect's client give up sooner, by applying the settings in PATIENCE that the user has not set."""
    from prefect import settings

    defaults = {getattr(settings, name): value for name, value in PATIENCE.items()}
    with settings.temporary_settings(set_defaults=defaults):
        yield


def _free_port(port: int) -> int:
    """Returns the port if it is free. For 0, the system chooses one."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            raise InputError(
                f"Port {port} is in use. If a Prefect server has it, set PREFECT_API_URL; else pass --port."
            ) from None
        return int(probe.getsockname()[1])


def check_answers() -> None:
    """Raises unless the configured Prefect server answers."""
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise StorageError(
                f"No Prefect server answers at {client.api_url.host}. Start it, or unset PREFECT_API_URL to use none."
            )


def _wait_for(child: "subprocess.Popen[bytes]", port: int) -> bool:
    """Waits until the child listens on the port. Returns False if it exits, or takes too long."""
    deadline = time.monotonic() + _START_SECONDS
    while child.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:  # it listens only once it is migrated
                return True
        time.sleep(0.05)
    return False


def _child_environment(*, is_full_server: bool) -> dict[str, str]:
    environment = {"PREFECT__SERVER_FINAL": "1"}
    if not is_full_server:
        environment |= _EMBEDDED
    return {**environment, **os.environ, "PREFECT_UI_API_URL": "/api"}


@contextmanager
def server(port: int | None = None) -> Iterator[str | None]:
    """Starts a server for the block, unless one is configured. Yields the API's address if it started one.

    With a port, it is a full server, with a scheduler and a UI.
    """
    without_telemetry()
    if os.environ.get("PREFECT_API_URL"):
        check_answers()
        yield None
        return
    environment = _child_environment(is_full_server=bool(port))
    with tempfile.TemporaryFile() as log:
        # In a session of its own, so that Ctrl-C reaches it only after the run has been recorded.
        child = subprocess.Popen(
            [sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=log, stderr=log,
            env=environment, start_new_session=True,
        )  # fmt: skip
        assert child.stdin is not None
        try:
            from filelock import FileLock
            from prefect import settings

            current = settings.get_current_settings()
            if current.api.url:  # by a profile
                child.kill()
                check_answers()
                yield None
                return
            current.home.mkdir(parents=True, exist_ok=True)
            with FileLock(current.home / "tokenloom.lock"):
                chosen_port = _free_port(port or 0)
                child.stdin.write(b"%d\n" % chosen_port)
                child.stdin.flush()
                if not _wait_for(child, chosen_port):
                    log.seek(0)
                    end_of_log = log.read().decode(errors="replace")[-600:]
                    raise StorageError(f"Prefect's server did not start: {end_of_log}")
            url = f"http://127.0.0.1:{chosen_port}/api"
            with settings.temporary_settings({settings.PREFECT_API_URL: url}):
                yield url
        finally:
            child.stdin.close()
            child.wait()


def _serve() -> None:
    """Runs in the child: reads a port from standard input, and serves on it until that input closes."""
    gc.set_threshold(200_000)  # as the command line does: most objects are the modules' own
    import uvicorn
    from prefect.server.api.server import create_app

    line = sys.stdin.readline()
    if not line:
        return
    api_server = uvicorn.Server(uvicorn.Config(create_app, factory=True, port=int(line), log_level="error"))

    def end_with_parent() -> None:
        os.read(0, 1)
        api_server.should_exit = True
        time.sleep(5)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    api_server.run()
    os._exit(0)


if __name__ == "__main__":
    _serve()
