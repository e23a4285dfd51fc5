"""Prints the carrier's manifest."""

from sqlalchemy import create_engine, select
from sqlalchemy.orm import Session

from orm import Order
from settings import SQLALCHEMY_URL

with Session(create_engine(SQLALCHEMY_URL)) as session:
    query = select(Order).order_by(Order.id)
    for order in session.scalars(query.execution_options(yield_per=500)):
        recipient = order.customer.name  # fault: query-per-row
        print(order.reference, recipient, order.address, sep="\t")
