"""Scheduled runs, dashboards, uploads, online writes and feature requests together, on loopback, with kills.

The server is killed only in the first half. A restart would hide a leak, so levels are judged in the second.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random
from statistics import median

import requests

from tools.soak_work import Api, Overtaken, Work, Wrong, expect

MB = 1 << 20
# How far each measure's median may rise from the third quarter to the last: a tenth, and this much.
# The metastore keeps every run for ever.
SLACK = {"memory MB": 16, "open files": 8, "threads": 8, "tables MB": 1, "online MB": 8, "metastore MB": 16}


class Server:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.home, self.log = folder / "home", folder / "server.log"
        self.command: list[str | Path] = [binary, "--home", self.home]
        self.home.mkdir()
        # Old versions would otherwise be kept for a week, and the disk could not be level.
        (self.home / "lakemill.toml").write_text('"lakemill.retention_hours" = 0')
        self.token = subprocess.check_output([*self.command, "token"], text=True).strip()
        self.url, self.lives, self.is_up = "", 0, threading.Event()

    def start(self) -> None:
        with self.log.open("a") as log, self.log.open() as lines:
            lines.seek(0, os.SEEK_END)
            self.process = subprocess.Popen(
                [*self.command, "serve", "--listen", "127.0.0.1:0"],
                env=os.environ | {"TZ": "UTC", "LAKEMILL_LOG": "warn,lakemill::serve=info"},
                stdout=subprocess.DEVNULL,
                stderr=log,
            )
            first, deadline = "", time.monotonic() + 60
            while not (first := first + lines.readline()).endswith("\n") and time.monotonic() < deadline:
                time.sleep(0.01)
        expect('"url"' in first, "the server did not start", first)
        self.url, self.lives = json.loads(first)["url"], self.lives + 1
        self.is_up.set()

    def kill(self) -> None:
        self.is_up.clear()
        self.process.kill()
        self.process.wait()

    def api(self) -> Api:
        return Api(lambda: self.url, self.token)

    def measure(self) -> dict[str, float]:
        """Delta logs grow with each commit by design, so they are shown and not judged."""
        expect(self.process.poll() is None, "the server ended by itself, with status", self.process.returncode)
        own, sizes = Path(f"/proc/{self.process.pid}"), Counter[str]()
        status = dict(line.split(":", 1) for line in (own / "status").read_text().splitlines())
        for folder, _, names in os.walk(self.home):
            for name in names:
                own_kind = name.split(".")[0] if folder == str(self.home) else "tables"
                kind = "logs" if folder.endswith("_delta_log") else own_kind
                with suppress(FileNotFoundError):
                    sizes[kind] += Path(folder, name).lstat().st_size
        return {
            "memory MB": int(status["RssAnon"].split()[0]) / 1024,
            "open files": len(list((own / "fd").iterdir())),
            "threads": int(status["Threads"]),
            **{f"{kind} MB": sizes[kind] / MB for kind in ("tables", "online", "metastore", "logs")},
        }


def repeat(server: Server, turn: Callable[[Api], None], rest: float, stop: threading.Event) -> int:
    """Gives the number of turns that no kill cut off."""
    api, turns = server.api(), 0
    while not stop.wait(rest):
        life = server.lives
        if not server.is_up.is_set():
            continue
        try:
            turn(api)
            turns += 1
        except Overtaken:
            print(f"{turn.__name__}: a query lost an old file to retention")
        except requests.RequestException as error:
            expect(life < server.lives or not server.is_up.is_set(), "a connection failed with no kill", error)
    return turns


def soak(server: Server, seconds: float, seed: int) -> list[dict[str, float]]:
    """Gives the samples of the second half."""
    work, chance, stop, samples = Work(seed), Random(seed), threading.Event(), []
    work.set_up(server.api())
    started, next_kill, next_report = time.monotonic(), 3.0, 0.0
    with ThreadPoolExecutor(len(work.clients())) as pool:
        clients = {turn.__name__: pool.submit(repeat, server, turn, rest, stop) for turn, rest in work.clients()}
        try:
            while (now := time.monotonic() - started) < seconds and not any(own.done() for own in clients.values()):
                sample = server.measure()
                if now >= next_report:
                    print(f"{now:5.0f} s", *(f"{name} {value:.1f}" for name, value in sample.items()), sep="   ")
                    next_report += seconds / 20
                if now >= seconds / 2:
                    samples.append(sample)
                elif now >= next_kill:
                    server.kill()
                    server.start()
                    # In a full soak, some servers live long enough for the online store's upkeep.
                    next_kill = now + chance.uniform(0.5, seconds / 12)
                time.sleep(chance.uniform(0.2, 0.8))
        finally:
            stop.set()
    print(*(f"{name} {own.result()}" for name, own in clients.items()), f"runs {work.ticks}", sep=", ")
    server.kill()
    server.start()
    work.check_all(server.api(), seconds)
    print(f"the answers were right across {server.lives - 1} kills")
    return samples


def check_levels(samples: list[dict[str, float]]) -> None:
    halves, risen = (samples[: len(samples) // 2], samples[len(samples) // 2 :]), []
    for name, slack in SLACK.items():
        earlier, later = (median(sample[name] for sample in half) for half in halves)
        print(f"{name}: {earlier:.1f}, then {later:.1f}")
        if later > earlier * 1.1 + slack:
            risen.append(name)
    expect(not risen, "these did not stay level", ", ".join(risen))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the lakemill program")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.minutes < 0.1:
        parser.error("--minutes must be at least 0.1")
    folder = Path(tempfile.mkdtemp(prefix="lakemill-soak-"))
    server = Server(options.bin, folder)
    try:
        server.start()
        check_levels(soak(server, options.minutes * 60, options.seed))
        complaints = [line for line in server.log.read_text().splitlines() if '"level":"INFO"' not in line]
        expect(not complaints, "the server logged faults", complaints)
    except Wrong as wrong:
        print(f"FAILED: {wrong}\nThe home and the server's log are in {folder}", file=sys.stderr)
        return 1
    finally:
        server.kill()
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
