"""The daemon: its parts, which threads run, and how often."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import structlog
from sqlite_utils import Database

from cromwatch.alerts.courier import Courier
from cromwatch.alerts.destinations import destinations
from cromwatch.alerts.destinations.common import Undelivered
from cromwatch.commentary import Commentator
from cromwatch.cromwell.client import Client
from cromwatch.errors import CromwatchError, Outage, StoreError
from cromwatch.model import HOUR
from cromwatch.service.collectors import Collectors
from cromwatch.service.health import Health
from cromwatch.service.lifecycle import stop_on_signals
from cromwatch.service.loops import Loops
from cromwatch.service.memory import give_memory_back
from cromwatch.service.metrics import Metrics
from cromwatch.service.polling import poll
from cromwatch.service.refresh import Refresher, SiteUnwritable
from cromwatch.service.saving import Saver
from cromwatch.service.worker import Worker
from cromwatch.settings import Settings
from cromwatch.store import queue
from cromwatch.store.database import connect
from cromwatch.store.dirty import mark_dirty
from cromwatch.store.folder import hold_as_daemon
from cromwatch.store.upkeep import prune

STOP_SECONDS = 6
# While workflows keep coming, the dashboard follows at this pace, or slower if refreshing takes long.
BURST_SECONDS = 10
ALERT_REVIEW_SECONDS = 60
COMMENTARY_SECONDS = 30
JOIN_SECONDS = 2
PING_SECONDS = 60
TIDY_SECONDS = 3

log = structlog.get_logger()


class Daemon:
    """Each `..._step` is repeated by a thread, and returns how long to rest."""

    def __init__(self, settings: Settings, client: Client, collectors: Collectors) -> None:
        self.settings = settings
        self.metrics = Metrics(settings)
        self.health = Health(self.metrics)
        self.loops = Loops(settings.data_dir, self.health)
        self.client, self._collectors = client, collectors
        self.saver = Saver(settings)
        self.worker = Worker(settings.cromwell, client, collectors, self.saver, self.metrics, self.health)
        self.refresher = Refresher(settings, is_daemon=True)
        self.couriers = [Courier(name, settings.alerts) for name in destinations(settings.alerts)]
        self._commentator = Commentator(settings.llm) if settings.llm.enabled else None
        self.consumer = None
        if settings.rabbitmq.url:
            from cromwatch.service.consumer import Consumer  # pika is slow to import

            self.consumer = Consumer(settings.rabbitmq, self.metrics, self.health, self.wake_workers)
        self._failures: dict[str, int] = {}
        self._burst_ends = self._review_at = 0.0

    def wake_workers(self) -> None:
        self.loops.wake("worker")

    def start(self) -> None:
        self.health.expect("cromwell")
        self.loops.start("poller", self._poll_step)
        if self.consumer:
            self.health.expect("rabbitmq")
            self.loops.start("consumer", self.consumer.step)
        self.start_workers()
        self.loops.start("refresher", self._refresh_step)
        if self.settings.scheduler.enabled:
            self.loops.start("joiner", self._join_step)
        self.loops.start("tidier", self._tidy_step)
        self.loops.start("pruner", self.prune_step)
        for courier in self.couriers:
            self.loops.start("courier", partial(self._courier_step, courier))
        if self._commentator:
            self.loops.start("commentator", self.commentary_step)

    def stop(self) -> None:
        if not self.loops.stop(STOP_SECONDS):
            # Safe, as a crash is: whatever was in flight is collected again at the next start.
            log.info("stopped without waiting for work in flight", error=self.loops.store_error)
            os._exit(1 if self.loops.store_error else 0)
        if self.consumer:
            self.consumer.broker.close()
        if self.loops.store_error:
            raise self.loops.store_error

    def start_workers(self) -> None:
        # Two more than Cromwell's slots, which then stay busy while logs are being read.
        for _ in range(self.settings.cromwell.concurrency + 2):
            self.loops.start("worker", self._worker_step)

    def _worker_step(self, db: Database) -> float:
        seconds = self.worker.step(db)
        if not seconds:
            self.loops.wake("refresher")
        return seconds

    def _poll_step(self, db: Database) -> float:
        try:
            if seconds := self.settings.cromwell.poll_seconds:
                with self.metrics.stage_seconds.labels("poll").time():
                    poll(db, self.client, self.settings.cromwell)
                self.metrics.last_poll.set_to_current_time()
                self.wake_workers()
            else:
                self.client.version()  # so that /readyz still tells the truth
        except StoreError:
            raise
        except CromwatchError as error:
            self.health.report("cromwell", str(error))
            return self._back_off("poll", error)
        self._failures.pop("poll", None)
        self.health.report("cromwell", None)
        return seconds or PING_SECONDS

    def _join_step(self, db: Database) -> float:
        try:
            self.saver.joiner.join_due(db, self.saver.save)
        except Outage as error:
            log.warning("accounting not read yet", reason=str(error))
            return self._back_off("join", error)
        self._failures.pop("join", None)
        return JOIN_SECONDS

    def _refresh_step(self, db: Database) -> float:
        started = time.monotonic()
        if not self.refresher.is_due(db):
            if started >= self._review_at:
                self.refresher.review_alerts(db)
                self._review_at = started + (1 if self.refresher.is_catching_up(db) else ALERT_REVIEW_SECONDS)
                self.loops.wake("courier")
            return 1
        if started < self._burst_ends and queue.has_work_within(db, 0):
            return 1
        ends = [self.worker.unshown_ends.popleft() for _ in range(len(self.worker.unshown_ends))]
        try:
            refreshed = self.refresher.refresh(db, news_first=True)
        except SiteUnwritable as error:
            log.error("refresh failed", reason=str(error))
            self.worker.unshown_ends.extend(ends)
            self.loops.stopping.wait(self._back_off("refresh", error))
            return 0
        self._failures.pop("refresh", None)
        seconds = time.monotonic() - started
        self._burst_ends = time.monotonic() + max(BURST_SECONDS, 3 * seconds)
        self._review_at = 0
        self.metrics.stage_seconds.labels("refresh").observe(seconds)
        self.metrics.failures.labels("internal").inc(refreshed.faults)
        for ended_at in ends:
            self.metrics.lag_seconds.observe(max(0, time.time() - ended_at))
        log.info("refreshed", tasks=refreshed.tasks, seconds=round(seconds, 2))
        self.loops.wake("courier")
        return 0

    def _courier_step(self, courier: Courier, db: Database) -> float:
        try:
            self.metrics.deliveries.labels(courier.name, "delivered").inc(courier.deliver(db))
        except Undelivered as error:
            self.metrics.deliveries.labels(courier.name, "failed").inc()
            self.loops.stopping.wait(self._back_off(courier.name, error))
            return 0
        self._failures.pop(courier.name, None)
        return 5

    def commentary_step(self, db: Database) -> float:
        # Figures that are still arriving would use up the day's requests.
        if self._commentator and not self.refresher.is_catching_up(db):
            mark_dirty(db, self._commentator.update(db))
        return COMMENTARY_SECONDS

    def _tidy_step(self, db: Database) -> float:
        if self._collectors.stop_if_unused(TIDY_SECONDS):
            give_memory_back()
        return TIDY_SECONDS

    def prune_step(self, db: Database) -> float:
        workflows, series = prune(db, self.settings.retention, time.time())
        if workflows or series:
            log.info("pruned", workflows=workflows, series=series)
        return 6 * HOUR

    def _back_off(self, activity: str, error: CromwatchError) -> float:
        self.metrics.failures.labels(error.cause).inc()
        self._failures[activity] = self._failures.get(activity, 0) + 1
        return queue.backoff_seconds(self._failures[activity])


@contextmanager
def open_daemon(settings: Settings, collectors: Collectors) -> Iterator[tuple[Daemon, Database]]:
    with Client(settings.cromwell) as client:
        daemon = Daemon(settings, client, collectors)
        with hold_as_daemon(settings.data_dir), connect(settings.data_dir) as db:
            stop_on_signals(daemon.loops.stopping)
            queue.resume(db)
            try:
                yield daemon, db
            finally:
                daemon.stop()
