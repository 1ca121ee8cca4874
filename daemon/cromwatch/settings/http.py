import socket
from ipaddress import ip_address

from pydantic import Field, SecretStr

from cromwatch.settings.section import Section


class HttpSettings(Section):
    """The dashboards, metrics, health checks and callback."""

    host: str = "127.0.0.1"
    """The address to listen on. Anything beyond loopback needs `token`."""

    port: int = Field(8642, ge=0, le=65535)
    """The port to listen on. 0 takes a free one."""

    token: SecretStr | None = Field(None, min_length=1)
    """Asked for as a bearer token, or as a browser's password with any user name."""

    allow_unauthenticated: bool = False
    """Serve beyond loopback with no token. Only for use behind a proxy that authenticates."""

    public_url: str | None = Field(
        None, pattern=r"^https?://[^\s/@]+(/\S*)?$", examples=["https://cromwatch.example.org"]
    )
    """The address at which people reach the dashboards, for the links in alerts."""

    allowed_hosts: tuple[str, ...] = Field((), examples=[["cromwatch.example.org"]])
    """Host headers to accept on loopback besides localhost and that of `public_url`."""

    max_unconfirmed: int = Field(10_000, ge=1)
    """The most ids from callbacks that may wait for Cromwell to confirm them."""

    max_task_series: int = Field(200, ge=0)
    """How many tasks get series of their own in /metrics, largest saving first."""

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def address(self, port: int | None = None) -> str:
        """Where the dashboards are, ending in a slash."""
        return self.public_url.rstrip("/") + "/" if self.public_url else self.listening_address(port)

    def listening_address(self, port: int | None = None) -> str:
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return f"http://{f'[{host}]' if ':' in host else host}:{port or self.port}/"
