from django.core.management.base import BaseCommand

from shop.models import Order


class Command(BaseCommand):
    help = "Prints the products to pack for each paid order."

    def handle(self, *args: object, **options: object) -> None:
        orders = Order.objects.filter(status=Order.Status.PAID).prefetch_related("items")
        for order in orders.iterator(chunk_size=200):
            self.stdout.write(f"{order.pk}: {', '.join(item.product for item in order.items.all())}")
