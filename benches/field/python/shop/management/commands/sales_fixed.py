from django.core.management.base import BaseCommand

from shop.models import Order


class Command(BaseCommand):
    def handle(self, *args: object, **options: object) -> None:
        orders = Order.objects.filter(status__in=["paid", "shipped"]).select_related("customer").order_by("id")
        for order in orders.iterator(chunk_size=2000):
            self.stdout.write(f"{order.reference},{order.customer.email},{order.total_cents}")
