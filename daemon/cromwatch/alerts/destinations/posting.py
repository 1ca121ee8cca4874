"""Posting JSON, and the certificates that every destination trusts."""

import ssl

import httpx
from pydantic import SecretStr

from cromwatch.alerts.destinations.common import TIMEOUT_SECONDS, Rejected, Undelivered
from cromwatch.settings.alerts import AlertsSettings

# A wrong address or password, or a busy server: the next message would fare no better.
_NOT_ABOUT_THE_MESSAGE = (401, 404, 408, 429)


def post_json(settings: AlertsSettings, url: SecretStr | None, document: object, path: str = "") -> None:
    assert url is not None
    address = url.get_secret_value().rstrip("/") + path if path else url.get_secret_value()
    try:
        with httpx.stream(
            "POST", address, json=document, timeout=TIMEOUT_SECONDS, verify=trusted_authorities(settings)
        ) as reply:
            if not reply.is_success:
                is_final = reply.is_client_error and reply.status_code not in _NOT_ABOUT_THE_MESSAGE
                raise (Rejected if is_final else Undelivered)(f"it answered HTTP {reply.status_code}")
    except httpx.ConnectError as error:
        raise Undelivered(f"cannot connect: {error}") from None
    except (httpx.RequestError, httpx.InvalidURL) as error:
        raise Undelivered(f"the request failed ({type(error).__name__})") from None


def trusted_authorities(settings: AlertsSettings) -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    try:
        if settings.ca_file:
            context.load_verify_locations(settings.ca_file)
    except OSError:
        raise Undelivered(f"alerts.ca_file {settings.ca_file} is not a readable PEM certificate") from None
    return context
