"""What the cases share: the synthetic history, its replay server, and timing."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.programs import free_port, is_listening, running, wait_until


class Figure(NamedTuple):
    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    @property
    def is_met(self):
        return (
            (self.at_least or -float("inf"))
            <= self.value
            <= (float("inf") if self.at_most is None else self.at_most)
        )


def outside(name):
    """A script or folder that is kept outside the project."""
    if not os.environ.get("PUBLIC_SAMPLES"):
        sys.exit(
            "Set PUBLIC_SAMPLES to the folder of public samples, which has the folder `bench` beside it."
        )
    return Path(os.environ["PUBLIC_SAMPLES"]).resolve().parent / name


def build_estate(folder, **options):
    if not folder.exists():
        arguments = [f"--{name}={value}" for name, value in options.items()]
        seconds_of([sys.executable, outside("bench/estate.py"), folder, *arguments])
        os.sync()  # or the first timing pays for writing it
    return folder


@contextmanager
def replaying(estate, delay=0):
    port = free_port()
    command = [sys.executable, outside("bench/replay.py"), estate, "--port", port, "--delay", delay]
    with running(command, estate / "replay.log"):
        wait_until(lambda: is_listening(port), "the replay server")
        yield f"http://127.0.0.1:{port}"


def seconds_of(command, env=None, cwd=None):
    started = time.perf_counter()
    result = subprocess.run(
        list(map(str, command)), env=os.environ | (env or {}), cwd=cwd, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-2000:]
    return time.perf_counter() - started


def cromwatch(*arguments):
    return [Path(sys.executable).with_name("cromwatch"), *arguments]
