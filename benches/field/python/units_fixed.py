"""Prints the number of units in each order."""

import asyncio

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from orm import Order, OrderItem
from settings import SQLALCHEMY_URL


async def main() -> None:
    engine = create_async_engine(SQLALCHEMY_URL)
    async with AsyncSession(engine) as session:
        query = select(Order.reference, func.sum(OrderItem.quantity)).outerjoin(OrderItem)
        query = query.group_by(Order.id).order_by(Order.id)
        async for reference, units in await session.stream(query.execution_options(yield_per=500)):
            print(reference, units)
    await engine.dispose()


asyncio.run(main())
