import click

from cromwatch.cli.common import WorkflowId, with_settings
from cromwatch.service.backlog import retry
from cromwatch.settings import Settings


@click.command()
@click.argument("workflow_ids", metavar="[ID]...", nargs=-1, type=WorkflowId())
@with_settings
def command(settings: Settings, workflow_ids: tuple[str, ...]) -> None:
    """Queue these workflows again, even if they are done. With no ID: all that failed or are waiting.

    Collecting again fills in what was missing, and never blanks a measurement.
    """
    queued = retry(settings, workflow_ids)
    click.echo(f"Queued {queued} for the daemon." if queued else "Nothing has failed.")
