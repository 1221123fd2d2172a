"""A Prefect server, an S3 server and a Dask cluster as native processes on loopback.

`python infra/stack.py` starts all three, prints the settings for other shells, and stops them on
Ctrl-C. The tests start them one by one. S3 is SeaweedFS if `weed` is on the PATH, and moto otherwise.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
}
BUCKETS = ("corpora", "tokenloom")
SEAWEED_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
# Only moto's S3. Its full server spends a third of each request on finding out which service is meant.
MOTO = """
import sys
from moto.server import MotoRequestHandler, create_backend_app, run_simple
run_simple("127.0.0.1", int(sys.argv[1]), create_backend_app("s3"), threaded=True, request_handler=MotoRequestHandler)
"""


def module(name):
    """The command `python -m NAME`, with a garbage collector that does not keep searching a large program's imports."""
    start = f"import gc, runpy; gc.set_threshold(200_000); runpy.run_module({name!r}, None, '__main__', True)"
    return [sys.executable, "-c", start]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, seconds=120, what="a condition", pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what}.")
        time.sleep(pause)
    return result


class Process:
    """Stopped with all its children."""

    def __init__(self, command, log, environment=None, port=None, cwd=None):
        self.log = Path(log)
        with self.log.open("ab") as file:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                stdout=file,
                stderr=file,
                env={**os.environ, **QUIET, **(environment or {})},
                start_new_session=True,
                cwd=cwd,
            )
        if port:
            wait_until(lambda: listens(port) or self.popen.poll() is not None, what=command[0])
            if self.popen.poll() is not None:
                raise RuntimeError(f"{command} did not start:\n{self.log.read_text()[-2000:]}")

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Stack:
    """`environment` gains the settings of each part that is started."""

    def __init__(self, folder):
        self.folder, self.environment, self.processes = Path(folder), dict(QUIET), {}
        self._s3_ports = {}

    def _start(self, name, command, port=None, **environment):
        self.processes[name] = Process(command, self.folder / f"{name}.log", self.environment | environment, port)

    def start_prefect(self, **settings):
        port = free_port()
        self.environment["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
        command = [*module("prefect"), "server", "start", "--host", "127.0.0.1", "--port", port]
        defaults = {"PREFECT_HOME": str(self.folder / "prefect"), "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "4"}
        self._start("prefect", command, port, **defaults | settings)

    def start_s3(self):
        """Called again after a kill, it brings SeaweedFS back with its data."""
        import s3fs

        self._s3_ports = self._s3_ports or {name: free_port() for name in SEAWEED_PORTS}
        port = self._s3_ports["s3.port"]
        key, secret, endpoint = "tokenloom", "local-only-secret", f"http://127.0.0.1:{port}"
        self.environment |= {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        if shutil.which("weed"):
            (folder := self.folder / "s3").mkdir(exist_ok=True)
            command = [
                "weed",
                "server",
                f"-dir={folder}",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-master.telemetry=false",
            ]
            command += [
                "-master.peers=none",
                "-volume.max=100",
                "-master.volumeSizeLimitMB=64",
                "-s3",
                "-s3.port.iceberg=0",
            ]
            command += [f"-{name}={number}" for name, number in self._s3_ports.items()]
            self._start("s3", command, port)
        else:
            self._start("s3", [sys.executable, "-c", MOTO, port], port)
        client = s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=endpoint, use_listings_cache=False)

        def has_buckets():
            with suppress(OSError):  # it listens a moment before it serves
                for bucket in BUCKETS:
                    client.makedirs(bucket, exist_ok=True)
                    client.pipe(f"{bucket}/.ready", b"1")
                    client.rm_file(f"{bucket}/.ready")
                return True

        wait_until(has_buckets, what="S3")
        return client

    def remove_s3(self):
        """Stops the server and deletes its data. The next start is a new server."""
        self.processes.pop("s3").kill()
        self._s3_ports = {}
        shutil.rmtree(self.folder / "s3", ignore_errors=True)

    def start_dask(self, workers=2):
        """After the others, whose settings its workers need."""
        port, dask = free_port(), module("dask")
        address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
        local += ["--dashboard-address", "127.0.0.1:0"]
        self._start("dask", [*dask, "scheduler", "--port", port, *local], port)
        for number in range(workers):
            self._start(f"dask-{number}", [*dask, "worker", address, "--nthreads", 1, "--no-nanny", *local])
        return address

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, Stack(folder) as stack, suppress(KeyboardInterrupt):
        stack.start_prefect()
        stack.start_s3()
        address = stack.start_dask()
        for name, value in (stack.environment | {"TOKENLOOM_STORE": "s3://tokenloom/store"}).items():
            print(f"export {name}={value}")
        print(f"# Pass --dask {address} to use the cluster. Ctrl-C stops everything, and deletes its data.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
