"""The database's address, in the form that each driver takes."""

import os
from urllib.parse import unquote, urlsplit

DATABASE_URL = os.environ["DATABASE_URL"]
_url = urlsplit(DATABASE_URL)

SQLALCHEMY_URL = "postgresql+psycopg:" + DATABASE_URL.partition(":")[2]
SQLITE_PATH = unquote(_url.path).removeprefix("/")
MYSQL = {
    "host": _url.hostname,
    "port": _url.port or 3306,
    "user": unquote(_url.username or ""),
    "password": unquote(_url.password or ""),
    "database": _url.path.removeprefix("/"),
}
