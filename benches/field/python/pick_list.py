"""Prints the items to pick, for a page of orders at a time. It needs an index on order_items.order_id."""

import psycopg

from settings import DATABASE_URL

ORDERS = "SELECT id FROM orders WHERE id > %s ORDER BY id LIMIT 500"
ITEMS = "SELECT order_id, sku, quantity FROM order_items WHERE order_id = ANY(%s::int[]) ORDER BY order_id, id"

with psycopg.connect(DATABASE_URL, autocommit=True) as connection:
    last = 0
    while ids := [order[0] for order in connection.execute(ORDERS, [last])]:
        for item in connection.execute(ITEMS, [ids]):  # fault: repeated-scan
            print(*item)
        last = ids[-1]
