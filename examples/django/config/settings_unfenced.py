"""For a runner that refuses the fence: the database is the one that rowgauge names."""

import os

from .settings import *  # noqa: F403
from .settings import DATABASES

DATABASES["default"]["NAME"] = os.environ.get("ROWGAUGE_DB", DATABASES["default"]["NAME"])
