"""A running server, and timed requests to it."""

import http.client
import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.measure import Bench, Cost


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

    def megabytes(self, field: str = "VmHWM") -> float:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def cost_since(self, started: float) -> Cost:
        return Cost(time.perf_counter() - started, self.megabytes())


@contextmanager
def serving(bench: Bench, home: Path) -> Iterator[Server]:
    token, log = bench.lakemill(home, "token")[1].strip(), home / "server.log"
    command: list[str | Path] = [
        bench.binary,
        "--home",
        home,
        "serve",
        "--listen=127.0.0.1:0",
        "--postgres=127.0.0.1:0",
    ]
    with log.open("w") as errors, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors) as process:
        try:
            while "\n" not in log.read_text():
                time.sleep(0.002)
            first = json.loads(log.read_text().splitlines()[0])
            port, postgres_port = (int(first[key].rsplit(":")[-1]) for key in ("url", "postgres"))
            yield Server(process.pid, port, postgres_port, token)
        finally:
            process.kill()
