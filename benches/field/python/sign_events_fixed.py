"""Prints a signature for each event, for the audit log."""

import hmac

import psycopg

from secret_key import derive_key
from settings import DATABASE_URL

key = derive_key("development")
signed = 0
with psycopg.connect(DATABASE_URL) as connection, connection.cursor("events") as events:
    events.itersize = 1000
    for delivery_key, payload in events.execute("SELECT delivery_key, payload FROM events ORDER BY id"):
        print(delivery_key, hmac.digest(key, payload.encode(), "sha256").hex())
        signed += 1
print(f"Signed {signed} events")
