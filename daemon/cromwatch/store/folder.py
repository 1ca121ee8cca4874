"""The data folder, and who holds it. Only the holder migrates the database or renders the site."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlite_utils import Database

from cromwatch.errors import BadUsage, CromwatchError, StoreError
from cromwatch.store.database import DATABASE_NAME, connect, migrate, needs_migrating

# WAL shares memory through a mapped file, which these do not keep coherent.
NETWORK_FILESYSTEMS = frozenset(
    {"nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb3", "panfs", "wekafs", "afs"}
    | {"fuse.glusterfs", "fuse.sshfs", "fuse.gcsfuse", "fuse.s3fs", "fuse.ceph-fuse"}
)
MOUNT_TABLE = Path("/proc/self/mounts")


@contextmanager
def hold_as_daemon(data_dir: Path) -> Iterator[None]:
    """Refuses a second daemon, but waits for a command that holds the folder for a moment."""
    _prepare(data_dir)
    with _lock(data_dir / "daemon.lock", wait=False) as alone:
        if not alone:
            raise CromwatchError(
                f"another cromwatch daemon is using {data_dir}: stop it, or set another data_dir"
            )
        with _lock(data_dir / "holder.lock", wait=True):
            with connect(data_dir) as db:
                migrate(db)
            yield


@contextmanager
def hold_if_free(data_dir: Path) -> Iterator[bool]:
    """For commands: whether they hold the folder, which they do not while a daemon runs."""
    with _lock(data_dir / "holder.lock", wait=False) as held:
        yield held


@contextmanager
def open_store(data_dir: Path, *, create: bool = False, upgrade: bool = True) -> Iterator[Database]:
    """The database, for a command. A daemon may be running."""
    if not create and not (data_dir / DATABASE_NAME).exists():
        raise CromwatchError(
            f"there is no database in {data_dir.absolute()}: start `cromwatch run` or use "
            "`cromwatch import` first, or point data_dir (CROMWATCH_DATA_DIR) at the daemon's folder"
        )
    _prepare(data_dir)
    with connect(data_dir) as db:
        if upgrade and needs_migrating(db):
            with hold_if_free(data_dir) as held:
                if not held:
                    raise StoreError("the database is waiting to be upgraded: restart the daemon first")
                migrate(db)
        yield db


def filesystem_of(path: Path, mount_table: str) -> str | None:
    mounts = {}
    for line in mount_table.splitlines():
        _, point, kind, *_ = line.split(" ")
        mounts[Path(point.replace("\\040", " "))] = kind
    return next((mounts[folder] for folder in (path, *path.parents) if folder in mounts), None)


def refuse_unsafe(data_dir: Path) -> None:
    _refuse_network_filesystem(data_dir)
    _refuse_emptied_database(data_dir)


def _refuse_network_filesystem(data_dir: Path) -> None:
    mount_table = MOUNT_TABLE.read_text(errors="replace") if MOUNT_TABLE.exists() else ""
    if (kind := filesystem_of(data_dir.resolve(), mount_table)) in NETWORK_FILESYSTEMS:
        raise BadUsage(
            f"{data_dir.absolute()} is on {kind}, where SQLite's write-ahead log can corrupt the database. "
            "Set data_dir to a folder on a local disk, and copy it out with `cromwatch backup`"
        )


def _refuse_emptied_database(data_dir: Path) -> None:
    """SQLite takes an empty file for a new database."""
    database = data_dir / DATABASE_NAME
    with suppress(OSError):
        if (data_dir / "site").exists() and database.stat().st_size == 0:
            raise StoreError(f"{database} has been emptied. Restore a backup, or delete it to start afresh")


def _prepare(data_dir: Path) -> None:
    refuse_unsafe(data_dir)
    try:
        data_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
    except OSError as error:
        raise BadUsage(f"cannot create data_dir {data_dir}: {error.strerror}") from None


@contextmanager
def _lock(path: Path, *, wait: bool) -> Iterator[bool]:
    try:
        file = path.open("a")
    except OSError as error:
        raise StoreError(f"cannot write in the data folder {path.parent}: {error.strerror}") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            held = True
        except BlockingIOError:
            held = False
        yield held
