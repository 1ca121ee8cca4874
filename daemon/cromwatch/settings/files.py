from pydantic import Field, SecretStr, field_validator

from cromwatch.settings.section import HttpAddress, LocalPath, Section


class FilesSettings(Section):
    """Where monitoring logs and inputs are read from. Credentials come from each cloud's usual places."""

    enabled: bool = True
    """Read monitoring logs and size inputs. Without them there are costs but no advice."""

    prefix_map: dict[str, str] = Field({}, examples=[{"/cromwell-executions": "/mnt/cromwell"}])
    """Where this machine finds the paths that Cromwell names. Either side may be a bucket."""

    working_dir: LocalPath | None = Field(None, examples=["/srv/cromwell"])
    """Cromwell's working folder, for inputs given as relative paths. Without it their size is unknown."""

    concurrency: int = Field(64, ge=1, le=1024)
    """The most requests to object stores at a time, in each of the daemon's four collecting processes."""

    timeout_seconds: float = Field(30, gt=0)
    """How long one request to an object store may take."""

    gcs_billing_project: str | None = Field(None, pattern=r"^[\w.:-]+$", examples=["my-project"])
    """The project that pays for requests to Google buckets. Requester-pays buckets need it."""

    gcs_endpoint: HttpAddress | None = Field(None, examples=["https://storage-vpc.p.googleapis.com"])
    """Another address for Google Cloud Storage."""

    gcs_token: SecretStr | None = None
    """An access token to use in place of Google's application default credentials."""

    s3_requester_pays: bool = False
    """Agree to pay for requests to requester-pays S3 buckets."""

    s3_endpoint: HttpAddress | None = Field(None, examples=["https://minio.example.org:9000"])
    """Another address for S3, such as MinIO's or Ceph's."""

    s3_regions: dict[str, str] = Field({}, examples=[{"reference-genomes": "eu-west-1"}])
    """The region of each bucket that is not in AWS_REGION."""

    azure_accounts: tuple[str, ...] = Field((), examples=[["mycromwellstorage"]])
    """Storage accounts that may be read, beside the one that Azure's own variables name."""

    azure_endpoint: HttpAddress | None = Field(
        None, examples=["https://mycromwellstorage.blob.core.chinacloudapi.cn"]
    )
    """Another address for the first account's blob service."""

    @field_validator("prefix_map")
    @classmethod
    def _absolute_prefixes(cls, prefixes: dict[str, str]) -> dict[str, str]:
        if not all(side.startswith("/") or "://" in side for pair in prefixes.items() for side in pair):
            raise ValueError("both sides must be absolute paths or addresses such as gs://bucket/folder")
        return prefixes
