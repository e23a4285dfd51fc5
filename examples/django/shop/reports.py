from collections.abc import Iterator

from shop.models import Order

SOLD = [Order.Status.PAID, Order.Status.SHIPPED]


def sales() -> Iterator[list[object]]:
    """Loads every order at once, then asks for each one's customer."""
    for order in Order.objects.filter(status__in=SOLD).order_by("id"):
        yield [order.pk, order.placed_at.date(), order.customer.email, order.total]


def sales_fixed() -> Iterator[list[object]]:
    """Reads the orders in chunks, each with its customer."""
    orders = Order.objects.filter(status__in=SOLD).select_related("customer").order_by("id")
    for order in orders.iterator(chunk_size=2000):
        yield [order.pk, order.placed_at.date(), order.customer.email, order.total]
