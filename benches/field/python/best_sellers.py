"""Prints the units shipped of each product."""

import sqlite3

from settings import SQLITE_PATH

db = sqlite3.connect(SQLITE_PATH)
orders = db.execute("SELECT id, reference FROM orders WHERE status = 'shipped'").fetchall()  # fault: whole-result
ids = [order[0] for order in orders]
marks = ", ".join("?" * len(ids))
query = f"SELECT sku, sum(quantity) FROM order_items WHERE order_id IN ({marks}) GROUP BY sku ORDER BY sku"
for sku, units in db.execute(query, ids):  # fault: growing-statement
    print(sku, units)
