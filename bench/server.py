"""A running server, and timed requests to it."""

import http.client
import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.measure import Bench, Cost
from tests.servers import START_SECONDS


def megabytes(pid: int, field: str = "VmHWM") -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


@dataclass
class Server:
    pid: int
    port: int
    postgres_port: int
    token: str

    def __post_init__(self) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port)

    def send(self, method: str, path: str, body: Any = None) -> bytes:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        self.connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        response = self.connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise RuntimeError(answer.decode())
        return answer

    def cost_since(self, started: float) -> Cost:
        return Cost(time.perf_counter() - started, megabytes(self.pid))


@contextmanager
def started(command: Sequence[str | Path], log: Path, sign: str) -> Iterator[tuple[int, str]]:
    """Waits for a whole line with `sign` on the process's standard error. Gives the process's id, and that line."""
    with log.open("w") as errors, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not (lines := [line for line in log.read_text().split("\n")[:-1] if sign in line]):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{log.stem} did not start:\n{log.read_text()}")
                time.sleep(0.002)
            yield process.pid, lines[0]
        finally:
            process.kill()


@contextmanager
def serving(bench: Bench, home: Path, *options: str) -> Iterator[Server]:
    token, listeners = bench.lakemill(home, "token")[1].strip(), ("--listen=127.0.0.1:0", "--postgres=127.0.0.1:0")
    command: list[str | Path] = [bench.binary, "--home", home, "serve", *listeners, *options]
    with started(command, home / "server.log", '"postgres":') as (pid, line):
        port, postgres_port = (int(json.loads(line)[key].rsplit(":")[-1]) for key in ("url", "postgres"))
        yield Server(pid, port, postgres_port, token)
