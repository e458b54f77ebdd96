"""Deletes one Ray cluster's keys from Redis."""

import sys
from os import environ
from urllib.parse import urlsplit

from ray._private.gcs_utils import cleanup_redis_storage

first = environ["RAY_REDIS_ADDRESS"].split(",")[0]
url = urlsplit(first if "://" in first else "//" + first)
# Older versions of Ray do not take a user name.
user = {"username": environ["REDIS_USERNAME"]} if "REDIS_USERNAME" in environ else {}
cleaned = cleanup_redis_storage(
    host=url.hostname,
    port=url.port or 6379,
    use_ssl=url.scheme == "rediss",
    password=environ.get("REDIS_PASSWORD", url.password or ""),
    storage_namespace=environ["RAY_external_storage_namespace"],
    **user,
)
sys.exit(0 if cleaned else 1)
