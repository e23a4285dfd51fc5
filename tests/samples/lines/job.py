"""A forked child's threads send statements, and one loop keeps what an earlier line made."""

import multiprocessing
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor

sys.path.append("vendor")
import orm


def look_up(person: int) -> None:
    orm.rows(sqlite3.connect(sys.argv[1]), f"SELECT id FROM people WHERE id = {person}")  # sends


def in_threads() -> None:
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(look_up, range(60)))


def main() -> None:
    db, texts = sqlite3.connect(sys.argv[1]), []
    orm.rows(db, "SELECT id FROM people WHERE id = 1")
    for row in db.execute("SELECT * FROM people"):
        text = repr(row) * 8
        print(len(text), sum(map(ord, text[:200])))
        texts.append(text)  # keeps


child = multiprocessing.get_context("fork").Process(target=in_threads)
child.start()
child.join()
main()
print(getattr(sys, "own_hook", None))
