import csv

from django.core.management.base import BaseCommand

from shop.reports import sales_fixed


class Command(BaseCommand):
    help = "Prints every sale as CSV, in flat memory and with one query."

    def handle(self, *args: object, **options: object) -> None:
        writer = csv.writer(self.stdout)
        writer.writerow(["order", "date", "customer", "total"])
        writer.writerows(sales_fixed())
