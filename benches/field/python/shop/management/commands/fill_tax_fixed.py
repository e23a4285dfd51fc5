from django.core.management.base import BaseCommand
from django.db.models import F

from shop.models import Order


class Command(BaseCommand):
    def handle(self, *args: object, **options: object) -> None:
        changed = last = 0
        while ids := list(Order.objects.filter(id__gt=last).order_by("id").values_list("id", flat=True)[:500]):
            last = ids[-1]
            changed += Order.objects.filter(id__range=(ids[0], last)).update(tax_cents=F("total_cents") / 5)
        self.stdout.write(f"Updated {changed} orders")
