from pydantic import Field, SecretStr

from cromwatch.settings.section import ExistingFile, Section


class RabbitMQSettings(Section):
    """Completion events from RabbitMQ. Off until a URL is set."""

    url: SecretStr | None = Field(None, examples=["amqps://user:password@broker.example.org/vhost"])
    """The broker, as amqp:// or amqps://. Several, separated by spaces or commas, are tried in turn."""

    queue: str = Field("cromwatch", min_length=1, max_length=200)
    """The queue of events. One that exists is used as it is."""

    dead_letter_queue: str | None = Field(None, min_length=1, max_length=200, examples=["cromwatch.dead"])
    """Where unreadable messages go. By default, the queue's name with `.dead` added."""

    declare: bool = True
    """Create missing queues, as durable quorum queues. Turn this off where an operator owns both."""

    max_message_bytes: int = Field(64 * 2**20, ge=1)
    """Larger messages are dead-lettered unread."""

    ca_file: ExistingFile | None = Field(None, examples=["/etc/ssl/private-ca.pem"])
    """The certificate of a private authority that signed the broker's."""

    client_certificate_file: ExistingFile | None = Field(None, examples=["/run/secrets/rabbitmq-client.pem"])
    """A PEM file with a client certificate and its key, for a broker that asks for one."""

    @property
    def dead_letters(self) -> str:
        return self.dead_letter_queue or f"{self.queue}.dead"
