"""What destinations share."""

from collections import Counter
from collections.abc import Sequence
from urllib.parse import urlsplit

from pydantic import SecretStr

from cromwatch.errors import CromwatchError
from cromwatch.store.alerts import Alert

SEVERITY = "warning"  # waste can wait for the morning
TIMEOUT_SECONDS = 15


class Undelivered(CromwatchError):
    """Its message never holds the destination's address or reply, either of which can be a secret."""

    cause = "undelivered"


class Rejected(Undelivered):
    """The destination works, and refuses this message."""


def host_and_port(url: SecretStr) -> tuple[str, int]:
    parts = urlsplit(url.get_secret_value())
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def heading(alert: Alert) -> str:
    state = "Resolved" if alert.status == "resolved" else "Reminder" if alert.reminder else "Alert"
    return " ".join(f"{state}: {alert.workflow}.{alert.task} ({alert.kind})".split())


def headline(alerts: Sequence[Alert]) -> str:
    if len(alerts) == 1:
        return f"[cromwatch] {heading(alerts[0])}"
    counts = ", ".join(
        f"{number} {status}" for status, number in Counter(each.status for each in alerts).items()
    )
    savings = {(each.workflow, each.task): each.saving_usd for each in alerts if each.status == "firing"}
    total = sum(savings.values())
    return f"[cromwatch] {counts}" + (f": ${total:,.2f} avoidable in 30 days" if total else "")
