"""Starting the servers that a benchmark measures, each on a free loopback port."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

import httpx


def running(program: str, *arguments: object) -> AbstractContextManager:
    """`PROGRAM serve ARGUMENTS`, for a program of this Python environment."""
    return listening(Path(sys.executable).with_name(program), "serve", *arguments)


@contextmanager
def listening(program: object, *arguments: object) -> Iterator[tuple[str, subprocess.Popen]]:
    """The server's URL and its process, once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    url, flags = f"http://127.0.0.1:{port}", ("--host", "127.0.0.1", "--port", port)
    command = map(str, (program, *arguments, *flags))
    with TemporaryFile("w+") as log, subprocess.Popen(list(command), stdout=log, stderr=log) as own:
        try:
            while own.poll() is None:
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/health").status_code != 503:  # it is still loading
                        break
                time.sleep(0.5)
            else:
                log.seek(0)
                raise RuntimeError(f"{program} did not start:\n{log.read()}")
            yield url, own
        finally:
            own.kill()
