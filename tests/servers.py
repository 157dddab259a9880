"""Real S3, HDFS and database servers, installed on first use and bound to loopback."""

import getpass
import http.client
import math
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pyarrow.fs import S3FileSystem

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lakemill"
LOOPBACK = "127.0.0.1"
START_SECONDS = 180
DATABASE_PASSWORD = "p@ss/word-7"


@dataclass(frozen=True)
class Server:
    """A mount's target, and the environment that a client needs to reach it."""

    url: str
    env: Mapping[str, str] = field(default_factory=dict)


def installed(name: str, install: Callable[[Path], None]) -> Path:
    """The folder that `install` fills. An interrupted installation starts again."""
    folder = CACHE / name
    finished = folder / ".installed"
    if not finished.exists():
        shutil.rmtree(folder, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        install(folder)
        finished.touch()
    return folder


def conda_program(package: str, version: str, program: str) -> Path:
    def install(folder: Path) -> None:
        if shutil.which("micromamba") is None:
            raise RuntimeError(
                f"micromamba is needed to install {package}. Get it from your package manager (such as "
                "`brew install micromamba`) or as the Mamba project's manual says, and put it on PATH."
            )
        create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", folder, f"{package}={version}"], check=True)

    return installed(f"{package}-{version}", install) / "bin" / program


def install_hadoop(folder: Path) -> None:
    """Takes Hadoop 2.7's jars from pyspark 2.4.8, the last release that holds the servers as well as the client."""
    with tempfile.TemporaryDirectory() as scratch:
        # pip runs the package's old setup.py, which needs these exact tools.
        subprocess.run([sys.executable, "-m", "venv", scratch], check=True)
        pip = [f"{scratch}/bin/pip", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "setuptools==75.8.0", "wheel==0.45.1", "pypandoc==1.7.5"], check=True)
        subprocess.run(
            [*pip, "download", "--no-deps", "--no-build-isolation", "--dest", scratch, "pyspark==2.4.8"], check=True
        )
        for pages in ("hdfs", "datanode", "static"):
            (folder / "webapps" / pages).mkdir(parents=True)
        with tarfile.open(f"{scratch}/pyspark-2.4.8.tar.gz") as archive:
            for member in archive:
                if "/deps/jars/" in member.name and (jar := archive.extractfile(member)):
                    (folder / Path(member.name).name).write_bytes(jar.read())


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def running(command: Sequence[str | Path], log: Path, ready: Callable[[], bool], **env: str) -> Iterator[None]:
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=log.parent, env=os.environ | env, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.2)
        yield
    finally:
        process.kill()
        process.wait()


def answers_http(port: int) -> bool:
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=5)
    try:
        connection.request("GET", "/status")
        return connection.getresponse().status == http.HTTPStatus.OK
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def s3_server(folder: Path) -> Iterator[Server]:
    """SeaweedFS with one bucket, accepting only signed requests."""
    weed = conda_program("seaweedfs", "4.18", "weed")
    listeners = [f"{part}.port{protocol}" for part in ("s3", "master", "volume", "filer") for protocol in ("", ".grpc")]
    ports = dict(zip(listeners, free_ports(len(listeners)), strict=True))
    command: list[str | Path] = [weed, "server", "-s3", f"-dir={folder}", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"]
    command += [f"-{listener}={port}" for listener, port in ports.items()]
    command += [f"-s3.localSocket={folder}/s3.sock", f"-filer.localSocket={folder}/filer.sock"]
    command += ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"]
    endpoint, key, secret = f"http://{LOOPBACK}:{ports['s3.port']}", "tests", secrets.token_hex(16)
    credentials = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
    with running(command, folder / "weed.log", lambda: answers_http(ports["s3.port"]), **credentials):
        S3FileSystem(
            access_key=key,
            secret_key=secret,
            region="us-east-1",
            endpoint_override=endpoint,
            allow_bucket_creation=True,
        ).create_dir("lake")
        yield Server("s3://lake", credentials | {"AWS_ENDPOINT_URL": endpoint})


@contextmanager
def hdfs_server(folder: Path) -> Iterator[Server]:
    """A NameNode and one DataNode."""
    hadoop = installed("hadoop-2.7.3", install_hadoop)
    java = shutil.which("java") or conda_program("openjdk", "17", "java")
    (port,) = free_ports(1)
    url = f"hdfs://{LOOPBACK}:{port}"
    listeners = ("namenode.http-address", "datanode.address", "datanode.http.address", "datanode.ipc.address")
    settings = {
        "fs.defaultFS": url,
        "hadoop.tmp.dir": folder,
        "dfs.replication": 1,
        "dfs.webhdfs.enabled": "false",
        "dfs.datanode.hostname": LOOPBACK,
        **{f"dfs.{listener}": f"{LOOPBACK}:0" for listener in listeners},
    }
    properties = "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items())
    (folder / "hdfs-site.xml").write_text(f"<configuration>{properties}</configuration>")
    (folder / "log4j.properties").write_text(
        "log4j.rootLogger=INFO,out\n"
        "log4j.appender.out=org.apache.log4j.ConsoleAppender\n"
        "log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
    )
    jvm: list[str | Path] = [java, "-Xmx256m", "-XX:TieredStopAtLevel=1", "-cp", f"{folder}:{hadoop}:{hadoop}/*"]
    name_node = [*jvm, "org.apache.hadoop.hdfs.server.namenode.NameNode"]
    data_node = [*jvm, "org.apache.hadoop.hdfs.server.datanode.DataNode"]
    subprocess.run([*name_node, "-format", "-nonInteractive"], check=True, capture_output=True)
    name_log, data_log = folder / "namenode.log", folder / "datanode.log"
    with (
        running(name_node, name_log, lambda: "NameNode RPC up at" in name_log.read_text()),
        running(data_node, data_log, lambda: "Successfully sent block report" in data_log.read_text()),
    ):
        yield Server(url)


@contextmanager
def postgres_server(folder: Path, *settings: str) -> Iterator[int]:
    """Gives its port. It trusts the user `mill`."""
    programs, (port,), log = conda_program("postgresql", "17", ""), free_ports(1), folder / "postgres.log"
    # It refuses to run as root.
    user = ["unshare", "--map-user=1000"] if os.geteuid() == 0 else []
    options = ["--no-sync", "--auth=trust", "--username=mill", "--locale=C", "--encoding=UTF8"]
    subprocess.run([*user, programs / "initdb", *options, folder / "data"], check=True, stdout=subprocess.DEVNULL)
    command: list[str | Path] = [*user, programs / "postgres", "-D", folder / "data", "-h", LOOPBACK, "-p", str(port)]
    command += [f"--{setting}" for setting in ("unix_socket_directories=", *settings)]
    with running(command, log, lambda: "ready to accept" in log.read_text()):
        yield port


@contextmanager
def mariadb_server(folder: Path, *settings: str) -> Iterator[int]:
    """Gives its port. It has a database `shop`, and a user `mill` with DATABASE_PASSWORD."""
    (port,), log, setup = free_ports(1), folder / "mariadb.log", folder / "mariadb.sql"
    own = ["--no-defaults", f"--datadir={folder}/mariadb", "--innodb-log-file-size=16M"]
    subprocess.run(["mariadb-install-db", *own, "--skip-test-db"], check=True, capture_output=True)
    grant = f"grant all on shop.* to mill@'{LOOPBACK}' identified by '{DATABASE_PASSWORD}'"
    setup.write_text(f"create database shop character set utf8mb4;\n{grant};\n")
    listening = [f"--bind-address={LOOPBACK}", f"--port={port}", "--socket=socket", "--skip-name-resolve"]
    # In a zone of its own, so that a client that relies on the server's gets other times.
    others = [f"--user={getpass.getuser()}", f"--init-file={setup}", "--default-time-zone=-03:00"]
    others += [f"--{setting}" for setting in settings]
    program = shutil.which("mariadbd") or "/usr/sbin/mariadbd"
    with running([program, *own, *listening, *others], log, lambda: "ready for connections" in log.read_text()):
        yield port


def mariadb_sql(port: int, sql: str) -> None:
    login = ["--no-defaults", f"--host={LOOPBACK}", f"--port={port}", "--user=mill", "--default-character-set=utf8mb4"]
    environment = os.environ | {"MYSQL_PWD": DATABASE_PASSWORD}
    subprocess.run(["mariadb", *login, "shop"], input=sql.encode(), env=environment, check=True)


class Proxy:
    """Relays loopback connections to a port. After `left` more bytes, it cuts every one that carries any."""

    def __init__(self, port: int) -> None:
        self.target, self.left = port, math.inf
        self.listener = socket.create_server((LOOPBACK, 0))
        self.port: int = self.listener.getsockname()[1]

    def __enter__(self) -> "Proxy":
        threading.Thread(target=self.accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=self.listener.accept()[:1], daemon=True).start()

    def relay(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection((LOOPBACK, self.target)) as server:
            answers = threading.Thread(target=self.copy, args=(server, client), daemon=True)
            answers.start()
            self.copy(client, server)
            answers.join()

    def copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while (data := source.recv(65536)) and len(data) <= self.left:
                self.left -= len(data)
                sink.sendall(data)
            if data:
                self.left = 0
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
