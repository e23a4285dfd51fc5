from django.core.management.base import BaseCommand
from django.db.models import F

from shop.models import Order


class Command(BaseCommand):
    def handle(self, *args: object, **options: object) -> None:
        changed = Order.objects.update(tax_cents=F("total_cents") / 5)  # fault: long-transaction
        self.stdout.write(f"Updated {changed} orders")
