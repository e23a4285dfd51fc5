from django.core.management.base import BaseCommand

from shop.models import Order


class Command(BaseCommand):
    def handle(self, *args: object, **options: object) -> None:
        orders = Order.objects.filter(status__in=["paid", "shipped"]).order_by("id")
        for order in orders:  # fault: whole-result
            email = order.customer.email  # fault: query-per-row
            self.stdout.write(f"{order.reference},{email},{order.total_cents}")
