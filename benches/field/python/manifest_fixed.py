"""Prints the carrier's manifest."""

from sqlalchemy import create_engine, select
from sqlalchemy.orm import Session, joinedload

from orm import Order
from settings import SQLALCHEMY_URL

with Session(create_engine(SQLALCHEMY_URL)) as session:
    query = select(Order).options(joinedload(Order.customer)).order_by(Order.id)
    for order in session.scalars(query.execution_options(yield_per=500)):
        print(order.reference, order.customer.name, order.address, sep="\t")
