"""A client for the Prefect server's API. It asks again after a 503, which the server gives while SQLite is locked."""

import httpx
from prefect.client.base import PrefectHttpxSyncClient

rest = PrefectHttpxSyncClient(raise_on_all_errors=False, limits=httpx.Limits(max_keepalive_connections=0), timeout=60)
