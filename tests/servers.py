"""Real PostgreSQL, S3 and Milvus servers on loopback. Their programs must be on PATH."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3
import psycopg
from botocore.exceptions import BotoCoreError, ClientError

from tests.support import wait_until

PASSWORD = "p@ss/for%tests"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "a-secret-for-tests"}


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


class Server:
    stop_signal, options = signal.SIGKILL, {}

    def __init__(self, folder):
        self.folder, (self.port, *self.others) = folder, free_ports(9)
        self.prepare()

    def prepare(self):
        pass

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.command(), stdout=log, stderr=log, cwd=self.folder, **self.options
            )

        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with suppress(OSError, psycopg.OperationalError, BotoCoreError, ClientError):
                return self.probe() or True

        wait_until(answers, 120)

    def probe(self):
        socket.create_connection(("127.0.0.1", self.port)).close()

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # As in a crash: it recovers from its log at the next start.

    def prepare(self):
        if os.geteuid() == 0:  # It refuses to run as root.
            self.options = {"user": "nobody"}
            shutil.chown(self.folder, "nobody")
        (self.folder / "password").write_text(PASSWORD)
        setup = ["initdb", "-D", "data", "-U", "tuwen", "--pwfile", "password", "--no-sync"]
        setup += ["-A", "scram-sha-256", "-E", "UTF8", "--locale", "C"]
        setup += ["--locale-provider", "icu", "--icu-locale", "en"]  # Its order is not SQLite's.
        subprocess.run(setup, check=True, capture_output=True, cwd=self.folder, **self.options)

    def command(self):
        return ["postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]

    def execute(self, statement):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def probe(self):
        self.execute("SELECT 1")

    def new_settings(self):
        self.execute(f"CREATE DATABASE {(name := f't{uuid.uuid4().hex}')}")
        return {"TUWEN_DATABASE_URL": self._url(name)}

    def _url(self, name):
        return f"postgresql://tuwen:p%40ss%2Ffor%25tests@127.0.0.1:{self.port}/{name}"


class Seaweed(Server):
    def prepare(self):
        self.options = {"env": os.environ | CREDENTIALS}
        self._url = f"http://127.0.0.1:{self.port}"

    def command(self):
        names = [
            f"{part}.port{end}" for part in ("master", "volume", "filer") for end in ("", ".grpc")
        ]
        ports = [f"-{n}={p}" for n, p in zip([*names, "s3.port.grpc"], self.others, strict=False)]
        return [
            *("weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *ports),
            *("-s3", f"-s3.port={self.port}", "-s3.port.iceberg=0", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=256", "-volume.max=50", "-master.peers=none"),
        ]

    def probe(self):
        super().probe()
        keys = {name.lower(): value for name, value in CREDENTIALS.items()}
        client = boto3.client("s3", endpoint_url=self._url, **keys)
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket="tuwen")
        client.put_object(Bucket="tuwen", Key="ready", Body=b"yes")

    def new_settings(self):
        place = {
            "TUWEN_STORAGE_URL": f"s3://tuwen/{uuid.uuid4().hex}",
            "AWS_ENDPOINT_URL": self._url,
        }
        return place | CREDENTIALS | {"AWS_EC2_METADATA_DISABLED": "true"}


class MilvusLite(Server):
    def command(self):
        address = ("--host", "127.0.0.1", "--port", str(self.port))
        return ["milvus-lite", "server", "--data-dir", "data", *address]

    def new_settings(self):
        return {"TUWEN_MILVUS_URL": f"http://127.0.0.1:{self.port}"}


@contextmanager
def running(kind):
    with tempfile.TemporaryDirectory() as folder:
        server = kind(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
