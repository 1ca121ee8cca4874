"""The file of `--llm-debug`: everything sent and received, without the key."""

import json
from pathlib import Path

from pydantic import SecretStr

from cromwatch.commentary.prompts import SYSTEM
from cromwatch.errors import BadUsage


class Transcript:
    def __init__(self, path: Path | None, api_key: SecretStr | None) -> None:
        self._path = path
        key = api_key.get_secret_value() if api_key else None
        self._key_spellings = (key, json.dumps(key)[1:-1]) if key else ()
        self.record("system", SYSTEM, mode="w")

    def record(self, heading: str, text: str, mode: str = "a") -> None:
        if self._path is None:
            return
        for spelling in self._key_spellings:
            text = text.replace(spelling, "[llm.api_key]")
        try:
            with self._path.open(mode, encoding="utf-8") as file:
                file.write(f"===== {heading} =====\n{text}\n\n")
        except OSError as error:
            raise BadUsage(f"cannot write {self._path}: {error.strerror}") from None
