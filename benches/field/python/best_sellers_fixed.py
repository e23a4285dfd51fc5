"""Prints the units shipped of each product."""

import sqlite3
from collections import Counter

from settings import SQLITE_PATH

db = sqlite3.connect(SQLITE_PATH)
shipped: Counter[str] = Counter()
orders = db.execute("SELECT id FROM orders WHERE status = 'shipped'")
while ids := [order[0] for order in orders.fetchmany(500)]:
    marks = ", ".join("?" * len(ids))
    for sku, quantity in db.execute(f"SELECT sku, quantity FROM order_items WHERE order_id IN ({marks})", ids):
        shipped[sku] += quantity
for sku, units in sorted(shipped.items()):
    print(sku, units)
