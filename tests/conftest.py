"""Tests of the built program, which LAKEMILL_BIN names, against other programs."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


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


@pytest.fixture
def mill(tmp_path):
    return Lakemill(tmp_path)
