"""Tests of the built program, which LAKEMILL_BIN names, against other programs."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest
import requests

ROOT = Path(__file__).parent.parent
OPEN = ("waiting", "running")
ENDLESS = "select max(id % 9) from range(100000000000000)"


class Lakemill:
    """A fresh home, and the program on PATH under each of its names."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self.home.mkdir()
        (folder / "bin").mkdir()
        for name in ("lakemill", "hive", "beeline", "hadoop", "hdfs"):
            (folder / "bin" / name).symlink_to(Path(os.environ["LAKEMILL_BIN"]).resolve())
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "HADOOP_"))}
        self.env = inherited | {"LAKEMILL_HOME": str(self.home), "TZ": "UTC"}
        self.env["PATH"] = f"{folder / 'bin'}:{os.environ['PATH']}"

    def start(self, *command):
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command, cwd=self.folder, env=self.env, text=True, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )

    def call(self, *command, status=0):
        """Standard output and standard error."""
        process = self.start(*command)
        try:
            output, errors = process.communicate(timeout=120)
        finally:
            process.kill()
        assert process.returncode == status, errors
        return output, errors

    def __call__(self, *args, status=0):
        """Standard output, or if it is to fail standard error."""
        return self.call("lakemill", *args, status=status)[status != 0]

    def rows(self, sql):
        lines = self("sql", "--format", "json", "-e", sql).splitlines()
        return json.loads(lines[-1])["rows"] if lines else None

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)


def eventually(find, seconds=120):
    """The first true thing that `find` gives."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "it did not come to pass"
        time.sleep(0.02)
    return found


class Client:
    """The HTTP API, with one token or none."""

    def __init__(self, server, token):
        self.server, self.token, self.http = server, token, requests.Session()
        self.http.trust_env = False
        if token:
            self.http.headers["Authorization"] = f"Bearer {token}"

    def send(self, method, path, body=None, **more):
        return self.http.request(method, self.server.url + path, json=body, timeout=120, allow_redirects=False, **more)

    def __call__(self, method, path, body=None, status=200, **more):
        response = self.send(method, path, body, **more)
        assert response.status_code == status, response.text
        return response.json() if response.content else None

    def rows(self, sql, **more):
        response = self.send("POST", "/api/sql", {"sql": sql, **more})
        assert response.text.endswith('{"end":true}\n'), response.text
        return [row for line in response.content.splitlines() for row in json.loads(line).get("rows", [])]

    def error(self, sql, **more):
        return json.loads(self.send("POST", "/api/sql", {"sql": sql, **more}).content.splitlines()[-1])["error"]

    def jobs(self, cluster):
        return next(own for own in self("GET", "/api/clusters") if own["name"] == cluster)["jobs"]

    def ended(self, run):
        return eventually(lambda: (now := self("GET", f"/api/runs/{run}"))["state"] not in OPEN and now)


class Server:
    """`lakemill serve`, on ports that the system chooses."""

    def __init__(self, mill):
        self.mill, self.log, self.process = mill, mill.folder / "server.log", None
        self.owner = Client(self, mill("token").strip())

    def start(self, *options, command="serve"):
        command = ["lakemill", command, "--listen", "127.0.0.1:0", "--postgres", "127.0.0.1:0", *options]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd="/", env=self.mill.env, text=True, stdout=subprocess.PIPE, stderr=log
            )
        first = json.loads(eventually(lambda: "\n" in (text := self.log.read_text()) and text.split("\n")[0]))
        self.url, self.postgres_port = first["url"], int(first["postgres"].split(":")[1])
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def user(self, name, role):
        self.mill("user", "set", name, "--role", role)
        return Client(self, self.mill("token", "--user", name).strip())


@pytest.fixture
def unstarted(mill):
    server = Server(mill)
    yield server
    server.kill()
    assert not server.process or "panicked" not in server.log.read_text()


@pytest.fixture
def server(unstarted):
    return unstarted.start()


@pytest.fixture
def mill(tmp_path):
    return Lakemill(tmp_path)
