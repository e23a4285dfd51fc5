from django.core.management.base import BaseCommand

from shop.models import Order


class Command(BaseCommand):
    def handle(self, *args: object, **options: object) -> None:
        last = 0
        while page := list(Order.objects.filter(id__gt=last).order_by("id")[:500]):
            for order in page:
                self.stdout.write(f"{order.reference}\t{order.address}")
            last = page[-1].pk
