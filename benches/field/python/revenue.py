"""Sums the payments of each kind. `chunksize` alone does not stop the driver from fetching everything."""

import pandas as pd
from sqlalchemy import create_engine

from settings import SQLALCHEMY_URL

totals = pd.Series(dtype="int64")
with create_engine(SQLALCHEMY_URL).connect() as connection:
    for frame in pd.read_sql_query("SELECT * FROM events", connection, chunksize=50_000):  # fault: whole-result
        amounts = frame["payload"].str.extract(r'"amount": (\d+)', expand=False).astype("int64")
        totals = totals.add(amounts.groupby(frame["kind"]).sum(), fill_value=0)
print(totals.to_csv(header=False), end="")
