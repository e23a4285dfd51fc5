from django.core.management.base import BaseCommand

from shop.models import Order


class Command(BaseCommand):
    help = "Prints where each order goes. The address is deferred, so each one is fetched by itself."

    def handle(self, *args: object, **options: object) -> None:
        orders = Order.objects.only("reference").order_by("id")
        last = 0
        while page := list(orders.filter(id__gt=last)[:500]):
            for order in page:
                self.stdout.write(f"{order.reference} {order.address}")  # fault: query-per-row
            last = page[-1].id
