"""Prints the number of units in each order."""

import asyncio

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from orm import Order, OrderItem
from settings import SQLALCHEMY_URL


async def units_in(session: AsyncSession, order: Order) -> int | None:
    query = select(func.sum(OrderItem.quantity)).where(OrderItem.order_id == order.id)
    return await session.scalar(query)  # fault: query-per-row


async def main() -> None:
    engine = create_async_engine(SQLALCHEMY_URL)
    async with AsyncSession(engine) as session:
        query = select(Order).order_by(Order.id)
        async for order in await session.stream_scalars(query.execution_options(yield_per=500)):
            print(order.reference, await units_in(session, order))
    await engine.dispose()


asyncio.run(main())
