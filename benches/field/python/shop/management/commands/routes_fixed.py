from django.core.management.base import BaseCommand

from shop.models import Order


class Command(BaseCommand):
    help = "Prints where each order goes."

    def handle(self, *args: object, **options: object) -> None:
        orders = Order.objects.only("reference", "address").order_by("id")
        last = 0
        while page := list(orders.filter(id__gt=last)[:500]):
            for order in page:
                self.stdout.write(f"{order.reference} {order.address}")
            last = page[-1].id
