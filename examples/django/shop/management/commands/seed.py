from datetime import UTC, datetime, timedelta
from decimal import Decimal
from random import Random

from django.core.management.base import BaseCommand, CommandError
from django.db import transaction

from shop.models import Country, Customer, Order, OrderItem

COUNTRIES = {"BR": "Brazil", "DE": "Germany", "IN": "India", "JP": "Japan", "US": "United States"}
PRICES = {"Kettle": Decimal("34.90"), "Mug": Decimal("8.50"), "Teapot": Decimal("27.00"), "Tea": Decimal("6.25")}
OPENED = datetime(2024, 1, 1, tzinfo=UTC)


class Command(BaseCommand):
    help = "Fills an empty database with development data, the same each time."

    @transaction.atomic
    def handle(self, *args: object, **options: object) -> None:
        if Country.objects.exists():
            raise CommandError("The database already has data. Empty it with: manage.py flush")
        random = Random(1)
        countries = [Country.objects.create(code=code, name=name) for code, name in COUNTRIES.items()]
        customers = [
            Customer.objects.create(country=random.choice(countries), name=f"Customer {n}", email=f"c{n}@example.com")
            for n in range(1, 81)
        ]
        for n in range(300):
            basket = {product: random.randint(1, 4) for product in random.sample(list(PRICES), random.randint(1, 3))}
            order = Order.objects.create(
                customer=random.choice(customers),
                status=random.choices(Order.Status.values, weights=[1, 3, 5, 1])[0],
                total=sum(PRICES[product] * quantity for product, quantity in basket.items()),
                shipping_address=f"{random.randint(1, 200)} Station Road\n{random.randint(10000, 99999)} Newtown",
                placed_at=OPENED + timedelta(hours=7 * n),
            )
            OrderItem.objects.bulk_create(
                OrderItem(order=order, product=product, quantity=quantity, price=PRICES[product])
                for product, quantity in basket.items()
            )
