"""Runs black-box suites with `lakemill.distribute=always`, on two workers over a real S3 server.

Usage: python -m tools.on_workers FOLDER PROGRAM SUITE...
The folder holds the suites' `run` and `driver.py`. Each check gets a home, a server and workers of its own.
"""

import importlib
import re
import runpy
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tests.servers import LOOPBACK, Server, free_ports, running, s3_server


def configure(home: Path, place: str) -> None:
    """Tables go to S3. Suites look into their mounts and `files/`, so those stay shared folders."""
    file, shared = home / "lakemill.toml", home.with_name("shared")
    mounts = file.read_text() if file.exists() else "[mounts]\n"
    file.write_text(f'lakemill.distribute = "always"\nlakemill.tables = "{place}/tables"\n{mounts}"/" = "{shared}"\n')
    shared.mkdir()
    (home / "files").symlink_to(shared)


class Crew:
    def __init__(self, program: Path, scratch: Path, env: dict[str, str], stack: ExitStack) -> None:
        def start(word: str, name: str, *args: str) -> None:
            log = scratch / f"{name}.log"
            stack.enter_context(running([program, *args], log, lambda: word in log.read_text(), **env))

        def token(*args: str) -> str:
            return subprocess.check_output([program, "token", *args], env=env, text=True).strip()

        web, workers = (f"{LOOPBACK}:{port}" for port in free_ports(2))
        start("serving", "server", "serve", "--listen", web, "--workers", workers)
        for name in ("first", "second"):
            start("joined", name, "worker", "--join", token("--worker"), "--threads=1", f"--scratch={scratch}")
        self.metrics = urllib.request.Request(f"http://{web}/metrics", headers={"Authorization": f"Bearer {token()}"})

    def tasks(self) -> list[int]:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.metrics) as answer:
            return [int(count) for count in re.findall(r"tasks_ended_total\{.*\} (\d+)", answer.read().decode())]


def check_on_workers(driver: Any, check: Any, program: Path, s3: Server) -> list[int]:
    """The tasks that each worker ran."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        crews: list[Crew] = []

        def with_crew(mill: Any) -> dict[str, str]:
            """Started at the first command, by when the check has written its settings."""
            env = {**vars(mill)["plain_env"], **s3.env}
            if not crews:
                configure(mill.home, f"{s3.url}/{Path(scratch).name}")
                crews.append(Crew(program, Path(scratch), env, stack))
            return env

        env = property(with_crew, lambda mill, plain: vars(mill).update(plain_env=plain))
        check(type("OnWorkers", (driver.Lakemill,), {"env": env})(program, Path(scratch)))
        return crews[0].tasks()


def main() -> int:
    folder, program, *suites = sys.argv[1:]
    sys.path.insert(0, folder)
    checks, driver = runpy.run_path(f"{folder}/run")["checks"], importlib.import_module("driver")
    failures = 0
    with tempfile.TemporaryDirectory() as data, s3_server(Path(data)) as s3:
        for name, check in (own for suite in suites for own in checks(suite, None)):
            try:
                print(f"{name}: the workers ran {check_on_workers(driver, check, Path(program).absolute(), s3)} tasks")
            except Exception as error:
                print(f"FAIL {name}: {error!r:.600}")
                failures += 1
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
