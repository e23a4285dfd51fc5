from django.db import models


class Country(models.Model):
    code = models.CharField(max_length=2, unique=True)
    name = models.CharField(max_length=60)


class Customer(models.Model):
    country = models.ForeignKey(Country, models.PROTECT)
    name = models.CharField(max_length=100)
    email = models.EmailField(unique=True)


class Order(models.Model):
    class Status(models.TextChoices):
        PENDING = "pending"
        PAID = "paid"
        SHIPPED = "shipped"
        CANCELLED = "cancelled"

    customer = models.ForeignKey(Customer, models.CASCADE, related_name="orders")
    status = models.CharField(max_length=10, choices=Status)
    total = models.DecimalField(max_digits=10, decimal_places=2)
    shipping_address = models.TextField()
    placed_at = models.DateTimeField()


class OrderItem(models.Model):
    order = models.ForeignKey(Order, models.CASCADE, related_name="items")
    product = models.CharField(max_length=100)
    quantity = models.PositiveSmallIntegerField()
    price = models.DecimalField(max_digits=8, decimal_places=2)
