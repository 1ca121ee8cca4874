"""Starting `run`. The collecting processes go first, and load on another core while the daemon does."""

from collections.abc import Callable

from cromwatch.service.collectors import Collectors
from cromwatch.service.memory import keep_freed_memory, loading_modules
from cromwatch.settings import Settings


def run(settings: Settings, *, once: bool, announce: Callable[[str], None] = lambda address: None) -> None:
    """`announce` is told the dashboard's address when there is one."""
    keep_freed_memory()
    with Collectors(settings.files) as collectors:
        with loading_modules():
            collectors.prepare()
            if once:
                from cromwatch.service.once import run_once as run_daemon
            else:
                from cromwatch.service.forever import run_forever as run_daemon
        run_daemon(settings, collectors, announce)
