"""One backfill, three ways: python backfill.py load-all|paginator|keyset DB

    rowgauge compare update --command 'keyset=python examples/django/backfill.py keyset {db}'
"""

import os
import sys
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.paginator import Paginator
from django.db import models, transaction

CHUNK = 500
FIELDS = ["subscriber_id", "lookup_id", "tags", "expires_at"]


def database(db: str) -> dict[str, object]:
    url = urlsplit(db)
    if not url.scheme:
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": db}
    return {
        "ENGINE": "django.db.backends." + {"postgres": "postgresql", "mysql": "mysql"}[url.scheme],
        "HOST": url.hostname,
        "PORT": url.port,
        "USER": url.username,
        "PASSWORD": os.environ.get("PGPASSWORD") or os.environ.get("MYSQL_PWD", ""),
        "NAME": url.path.lstrip("/"),
    }


way, db = sys.argv[1:]
settings.configure(DATABASES={"default": database(db)}, USE_TZ=False, DEFAULT_AUTO_FIELD="django.db.models.BigAutoField")
django.setup()


class Copied(models.Model):
    subscriber_id = models.BigIntegerField(null=True)
    lookup_id = models.TextField(null=True)
    tags = models.TextField(null=True)
    expires_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True


class Task(Copied):
    class Meta:
        app_label, db_table = "shop", "tasks"


class Subscription(Copied):
    task = models.ForeignKey(Task, models.CASCADE)

    class Meta:
        app_label, db_table, ordering = "shop", "subscriptions", ["id"]


def copy_fields(subscriptions: Iterable[Subscription]) -> None:
    with transaction.atomic():
        for subscription in subscriptions:
            # Without select_related, this is a query for each row.
            task = subscription.task
            for field in FIELDS:
                setattr(task, field, getattr(subscription, field))
            task.save(update_fields=FIELDS)


def keyset_chunks() -> Iterator[list[Subscription]]:
    last = 0
    while chunk := list(Subscription.objects.select_related("task").filter(id__gt=last)[:CHUNK]):
        yield chunk
        last = chunk[-1].id


batches: dict[str, Iterable[Iterable[Subscription]]] = {
    "load-all": [Subscription.objects.all()],
    "paginator": Paginator(Subscription.objects.all(), CHUNK),
    "keyset": keyset_chunks(),
}
for batch in batches[way]:
    copy_fields(batch)
