"""Deletes the old events in chunks. The driver opens a transaction at the first, and nothing ends it until the last."""

import sqlite3

from settings import SQLITE_PATH

CHUNK = "SELECT max(id) FROM (SELECT id FROM events WHERE id > ? ORDER BY id LIMIT 500)"
DELETE = "DELETE FROM events WHERE id > ? AND id <= ? AND received_on < '2024-12-01'"

db = sqlite3.connect(SQLITE_PATH)
last = 0
with db:
    while end := db.execute(CHUNK, [last]).fetchone()[0]:
        db.execute(DELETE, [last, end])  # fault: long-transaction
        last = end
db.close()
