import csv

from django.core.management.base import BaseCommand

from shop.reports import sales


class Command(BaseCommand):
    help = "Prints every sale as CSV."

    def handle(self, *args: object, **options: object) -> None:
        writer = csv.writer(self.stdout)
        writer.writerow(["order", "date", "customer", "total"])
        writer.writerows(sales())
