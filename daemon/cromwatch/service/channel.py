"""Messages between the daemon and a collecting process, over a socket that only the two of them hold."""

import pickle
import socket
from contextlib import suppress
from typing import Any

# What either end meets once the other has gone.
BROKEN = (OSError, EOFError, pickle.UnpicklingError)


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        with connection:
            self._stream = connection.makefile("rwb")

    def send(self, message: object) -> None:
        pickle.dump(message, self._stream, pickle.HIGHEST_PROTOCOL)
        self._stream.flush()

    def receive(self) -> Any:
        return pickle.load(self._stream)

    def close(self) -> None:
        with suppress(OSError):
            self._stream.close()
