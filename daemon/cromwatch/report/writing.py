"""Replacing a file of the site while it is being served."""

import os
from pathlib import Path


def write_file(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Readers see the old file or the new one, whole. After a power cut too, if it is `durable`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
