from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from cromwatch.settings.section import ExistingFile, HttpAddress, LocalPath, Section


class CromwellSettings(Section):
    """The Cromwell server, and which of its workflows to keep."""

    url: HttpAddress | None = Field(None, examples=["http://localhost:8000"])
    """Cromwell's address, with its path prefix if a proxy adds one."""

    poll_seconds: float = Field(30, ge=0)
    """How often to look for finished workflows. 0 turns polling off."""

    backfill_days: float = Field(30, ge=0)
    """How much history to collect. Raising it later collects the older part."""

    settle_seconds: float = Field(15, ge=0)
    """How long after its end a workflow is left alone, while Cromwell writes the last metadata."""

    concurrency: int = Field(4, ge=1, le=64)
    """The most requests to Cromwell at a time."""

    timeout_seconds: float = Field(120, gt=0)
    """How long one request may take."""

    max_tries: int = Field(5, ge=1)
    """Tries before a workflow is marked failed. Outages do not count."""

    token: SecretStr | None = None
    """A bearer token."""

    token_file: LocalPath | None = Field(None, examples=["/run/secrets/cromwell-token"])
    """A file that holds the bearer token. It is read for every request, so it can rotate."""

    username: str | None = Field(None, examples=["cromwatch"])
    """The user for basic authentication."""

    password: SecretStr | None = None
    """The password for basic authentication."""

    headers: dict[str, SecretStr] = Field({}, examples=[{"X-Team": "genomics"}])
    """Extra headers for every request. Their values are treated as secrets."""

    header_files: dict[str, ExistingFile] = Field({}, examples=[{"X-Api-Key": "/run/secrets/api-key"}])
    """Extra headers whose values are read from files."""

    ca_file: ExistingFile | None = Field(None, examples=["/etc/ssl/private-ca.pem"])
    """The certificate of a private authority that signed Cromwell's."""

    include_names: tuple[str, ...] = Field((), examples=[["Wgs*"]])
    """Keep only root workflows whose name matches one of these shell patterns. Empty keeps all."""

    exclude_names: tuple[str, ...] = Field((), examples=[["*Test"]])
    """Skip root workflows whose name matches one of these."""

    include_labels: dict[str, str] = Field({}, examples=[{"env": "prod*"}])
    """Keep only workflows that match all of these labels. Values are shell patterns."""

    exclude_labels: dict[str, str] = Field({}, examples=[{"dry-run": "true"}])
    """Skip workflows that match any of these labels."""

    @field_validator("url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("must hold no credentials or query: use username and password, or token")
        return url
