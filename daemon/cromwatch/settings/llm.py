from typing import Self

from pydantic import Field, SecretStr, model_validator

from cromwatch.settings.section import HttpAddress, Section

OPENAI_URL = "https://api.openai.com/v1"


class LlmSettings(Section):
    """Commentary from a language model. Off until a model is named."""

    model: str | None = Field(None, min_length=1, examples=["llama3.1"])
    """The model's name, as the endpoint knows it."""

    base_url: HttpAddress | None = Field(None, examples=["http://localhost:11434/v1"])
    """Any OpenAI-compatible endpoint. Left out, it is OpenAI's own, which needs `api_key`."""

    api_key: SecretStr | None = Field(None, min_length=1)
    """Local servers usually need none."""

    batch_size: int = Field(25, ge=1, le=200)
    """How many tasks go in one request. Lower it for a model with a small context."""

    max_requests_per_day: int = Field(50, ge=1)
    """The most requests in one UTC day, failed ones included."""

    max_reply_tokens: int = Field(8000, ge=1)
    """The longest reply to pay for, reasoning included."""

    timeout_seconds: float = Field(180, gt=0)
    """How long to wait for one whole reply."""

    @property
    def enabled(self) -> bool:
        return self.model is not None

    @model_validator(mode="after")
    def _has_somewhere_to_ask(self) -> Self:
        if self.model and not (self.base_url or self.api_key):
            raise ValueError("a model needs base_url, or api_key for OpenAI itself")
        return self
