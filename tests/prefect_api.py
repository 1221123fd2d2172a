"""A client for the Prefect server's API, with the patience of Prefect's own."""

import time

import httpx


class _Retrying(httpx.HTTPTransport):
    """The server answers 503 while its SQLite file is locked, and expects to be asked again."""

    def handle_request(self, request):
        for _ in range(20):
            response = super().handle_request(request)
            if response.status_code != httpx.codes.SERVICE_UNAVAILABLE:
                break
            response.close()
            time.sleep(0.5)
        return response


rest = httpx.Client(transport=_Retrying(limits=httpx.Limits(max_keepalive_connections=0)), timeout=60)
