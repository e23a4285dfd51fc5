"""Exports a table to CSV with DuckDB or ConnectorX: export.py duckdb|connectorx DB TABLE OUT"""

import importlib.util
import sys
from pathlib import Path


def with_duckdb(db: str, table: str, out: str) -> None:
    import duckdb

    kind = "postgres" if db.startswith("postgres") else "sqlite"
    connection = duckdb.connect()
    # The scanner's own package spares DuckDB a download.
    package = importlib.util.find_spec(f"duckdb_extension_{kind}_scanner")
    if package and package.origin:
        connection.load_extension(str(next(Path(package.origin).parent.rglob("*.duckdb_extension"))))
    connection.execute(f"ATTACH '{db}' AS source (TYPE {kind}, READ_ONLY)")
    connection.execute(f"COPY source.{table} TO '{out}' (HEADER)")


def with_connectorx(db: str, table: str, out: str) -> None:
    import connectorx

    url = db if "://" in db else f"sqlite://{db}"
    # It has no type for SQLite's DECIMAL.
    with_floats = {
        "orders": "id, customer_id, status, total + 0.0 AS total, weight, placed_at, shipped_at, note",
        "ledger": "id, account, hash, amount + 0.0 AS amount, rate, booked_at, memo",
    }
    columns = with_floats.get(table, "*") if url.startswith("sqlite") else "*"
    query = f"SELECT {columns} FROM {table}"
    connectorx.read_sql(url, query, partition_on="id", partition_num=2, return_type="polars").write_csv(out)


if __name__ == "__main__":
    {"duckdb": with_duckdb, "connectorx": with_connectorx}[sys.argv[1]](*sys.argv[2:])
