from django.core.management.base import BaseCommand
from django.core.paginator import Paginator

from shop.models import Order


class Command(BaseCommand):
    def handle(self, *args: object, **options: object) -> None:
        for page in Paginator(Order.objects.order_by("id"), 500):
            for order in page:  # fault: repeated-scan
                self.stdout.write(f"{order.reference}\t{order.address}")
