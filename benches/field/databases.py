"""Makes, dumps and drops development databases, with each server's own client programs."""

import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote, urlsplit

from jobs import FIELD, Job


class Database(Protocol):
    address: str  # for --grow
    url: str  # for DATABASE_URL

    def execute(self, sql: str) -> None: ...
    def dump(self) -> list[str]: ...
    def drop(self) -> None: ...


def client(command: list[str], sql: str = "", **variables: str) -> list[str]:
    done = subprocess.run(command, input=sql, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout.splitlines()


class Sqlite:
    def __init__(self) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="field_")
        self.address = str(Path(self.folder.name, "development.db"))
        self.url = f"sqlite:///{self.address}"
        # In any other mode a long read would lock out writers, which is a fault of its own.
        self.execute("PRAGMA journal_mode = WAL")

    def execute(self, sql: str) -> None:
        client(["sqlite3", "-bail", self.address], sql)

    def dump(self) -> list[str]:
        return client(["sqlite3", self.address, ".dump"])

    def drop(self) -> None:
        self.folder.cleanup()


class OnServer:
    """A new database's name and address, on the server that an environment variable names."""

    def __init__(self, variable: str) -> None:
        if variable not in os.environ:
            raise SystemExit(f'{variable} is not set. Start the servers with: eval "$(scripts/servers start)"')
        self.server = urlsplit(os.environ[variable])
        self.name = f"field_{secrets.token_hex(6)}"
        self.address = self.url = self.server._replace(path=f"/{self.name}").geturl()
        self.host = self.server.hostname or "localhost"
        self.user = unquote(self.server.username or "")
        self.password = unquote(self.server.password or "")


class Postgres(OnServer):
    def __init__(self) -> None:
        super().__init__("ROWGAUGE_TEST_POSTGRES")
        self.call(["createdb", self.name])

    def call(self, command: list[str], sql: str = "") -> list[str]:
        port = str(self.server.port or 5432)
        return client(command, sql, PGHOST=self.host, PGPORT=port, PGUSER=self.user, PGPASSWORD=self.password)

    def execute(self, sql: str) -> None:
        self.call(["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", self.name], sql)

    def dump(self) -> list[str]:
        # The lines that start with a backslash hold a random key.
        return [line for line in self.call(["pg_dump", "--inserts", self.name]) if not line.startswith("\\")]

    def drop(self) -> None:
        self.call(["dropdb", "--force", self.name])


class Mysql(OnServer):
    def __init__(self) -> None:
        super().__init__("ROWGAUGE_TEST_MYSQL")
        self.call(["mysql"], f"CREATE DATABASE {self.name}")

    def call(self, command: list[str], sql: str = "") -> list[str]:
        login = ["--protocol=tcp", f"--host={self.host}", f"--port={self.server.port or 3306}", f"--user={self.user}"]
        return client(command + login, sql, MYSQL_PWD=self.password)

    def execute(self, sql: str) -> None:
        self.call(["mysql", self.name], f"SET sql_mode = CONCAT(@@sql_mode, ',PIPES_AS_CONCAT'); {sql}")

    def dump(self) -> list[str]:
        return self.call(["mysqldump", "--compact", "--skip-extended-insert", self.name])

    def drop(self) -> None:
        self.call(["mysql"], f"DROP DATABASE {self.name}")


ENGINES: dict[str, type[Database]] = {"sqlite": Sqlite, "postgres": Postgres, "mysql": Mysql}


@contextmanager
def development(job: Job, form: str) -> Iterator[Database]:
    """A fresh development database for one form of a job."""
    numbers, schema = ((FIELD / f"schema/{name}.sql").read_text() for name in ["numbers", job.schema])
    database = ENGINES[job.database]()
    try:
        database.execute(f"{numbers}{schema}DROP TABLE numbers; {job.faulty_setup if form == 'faulty' else ''}")
        yield database
    finally:
        database.drop()
