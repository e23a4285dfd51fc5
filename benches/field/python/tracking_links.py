"""Prints a tracking link for each order."""

from functools import lru_cache
from hashlib import sha256

import pymysql

from settings import MYSQL


@lru_cache(maxsize=None)
def token(reference: str) -> str:
    return sha256(reference.encode()).hexdigest()  # fault: leak


with pymysql.connect(**MYSQL, cursorclass=pymysql.cursors.SSCursor) as connection, connection.cursor() as orders:
    orders.execute("SELECT reference, status FROM orders ORDER BY id")
    for reference, status in orders:
        link = "https://shop.example.com/track/" + token(reference)  # fault: leak
        print(reference, status, link)
