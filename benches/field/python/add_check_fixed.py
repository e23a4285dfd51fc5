"""A migration: payloads must be JSON objects."""

import psycopg

from settings import DATABASE_URL

RULE = "CONSTRAINT payload_is_object CHECK (jsonb_typeof(payload::jsonb) = 'object')"

with psycopg.connect(DATABASE_URL, autocommit=True) as connection:
    connection.execute(f"ALTER TABLE events ADD {RULE} NOT VALID")
    connection.execute("ALTER TABLE events VALIDATE CONSTRAINT payload_is_object")
