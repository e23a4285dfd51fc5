"""Runs workload.tsv through the driver that is named, for scripts/check-drivers."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import asyncpg
import psycopg
import psycopg2
import pymysql

URL = os.environ["ROWGAUGE_DB"]
CREATE = "CREATE TABLE checked (added INT, raised INT DEFAULT 0)"
LINES = [line.split("\t") for line in Path("workload.tsv").read_text().splitlines()]
WORKLOAD: list[tuple[str, list[tuple[int]]]] = [(sql, [(int(n),) for n in values.split()]) for sql, values in LINES]


def run_dbapi(db: Any) -> None:
    cursor = db.cursor()
    cursor.execute(CREATE)
    for sql, calls in WORKLOAD:
        if sql.startswith("INSERT"):
            cursor.executemany(sql.replace("?", "%s"), calls)
        else:
            for values in calls:
                cursor.execute(sql.replace("?", "%s"), values)
    db.commit()


async def run_asyncpg() -> None:
    db = await asyncpg.connect(URL)
    await db.execute(CREATE)
    for sql, calls in WORKLOAD:
        if sql.startswith("INSERT"):
            await db.executemany(sql.replace("?", "$1"), calls)
        else:
            for values in calls:
                await db.fetch(sql.replace("?", "$1"), *values)


match sys.argv[1]:
    case "psycopg2":
        run_dbapi(psycopg2.connect(URL))
    case "psycopg3":
        run_dbapi(psycopg.connect(URL))
    case "asyncpg":
        asyncio.run(run_asyncpg())
    case "pymysql":
        url = urlsplit(URL)
        run_dbapi(pymysql.connect(host=url.hostname, port=url.port, user=url.username, password=url.password))
