from django.db import models


class Customer(models.Model):
    name = models.CharField(max_length=100)
    email = models.EmailField(unique=True)

    class Meta:
        db_table = "customers"


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.PROTECT)
    reference = models.CharField(max_length=40, unique=True)
    status = models.CharField(max_length=12)
    total_cents = models.IntegerField()
    tax_cents = models.IntegerField(null=True)
    address = models.CharField(max_length=255)
    note = models.TextField(null=True)
    placed_on = models.DateField()

    class Meta:
        db_table = "orders"
