"""Running a scheduler's own programs."""

import os
import re
import subprocess
from collections.abc import Sequence
from typing import IO

from cromwatch.errors import Outage


def run(name: str, command: Sequence[str], output: IO[bytes], timeout: float | None = None) -> None:
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            timeout=timeout,
            check=False,
        )
    except OSError as error:
        raise Outage(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise Outage(f"{name} did not answer within {timeout:.0f} s") from None
    if result.returncode:
        message = re.sub(r"\s+", " ", os.fsdecode(result.stderr)).strip()[-400:]
        raise Outage(f"{name} failed with exit code {result.returncode}: {message or 'no message'}")
