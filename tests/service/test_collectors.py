"""The processes that collect, as an operator sees them."""

import os
import signal
import threading

import psutil
import pytest

from cromwatch.cromwell.document import Faults
from cromwatch.cromwell.metadata import Reply
from cromwatch.errors import Fault
from cromwatch.service.collectors import Collectors
from cromwatch.settings.files import FilesSettings
from tests.support.programs import wait_until


@pytest.fixture
def reading(fake):
    """Set once a log has been asked for. The first request for one is never answered."""
    asked, over = threading.Event(), threading.Event()

    def hold(path):
        if path.endswith(".log") and not asked.is_set():
            asked.set()
            over.wait()

    fake.fault = hold
    yield asked
    over.set()


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def have_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def test_they_leave_when_there_is_no_work_and_come_back_for_more(install, fake):
    with install.started() as process:
        for _ in range(2):
            install.wait_for(fake.add())
            wait_until(lambda: not family(process), "the collecting processes to end")
    assert install.sql("SELECT count(memory_peak_bytes) FROM attempts") == [(2,)]


@pytest.mark.parametrize("victims", [slice(1, None), slice(None)], ids=["the one at work", "all of them"])
def test_a_process_that_is_killed_costs_its_workflow_one_try(install, fake, reading, victims):
    workflow_id = fake.add()
    with install.started() as process:
        assert reading.wait(60)
        for each in family(process)[victims]:
            each.kill()
        install.wait_for(workflow_id)
        assert install.get("/healthz").status_code == 200
        assert install.metric("cromwatch_failures_total", cause="internal") == 1
    assert "it may need more memory" in install.log
    assert install.sql("SELECT tries FROM queue") == [(1,)]
    assert install.sql("SELECT count(memory_peak_bytes) FROM attempts") == [(1,)]


def test_none_outlives_a_daemon_that_is_killed(install, fake, reading):
    install.set(files__timeout_seconds=600)
    fake.add()
    with install.started() as process:
        assert reading.wait(60)
        left = family(process)
        process.kill()
        assert len(left) == 2
        wait_until(lambda: have_ended(left), "the collecting processes to end", 20)


def test_a_stop_that_signals_every_process_uses_up_no_try(install, fake, reading):
    fake.add()
    with install.started() as process:
        assert reading.wait(60)
        left = family(process)
        for each in [*left, process]:
            os.kill(each.pid, signal.SIGTERM)
        assert process.wait(15) == 0
        wait_until(lambda: have_ended(left), "the collecting processes to end", 20)
    assert install.sql("SELECT state, tries FROM queue") == [("working", 0)]


def test_workflows_wait_while_no_process_can_start(install, fake, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nif 'cromwatch.service.collector_process' in sys.orig_argv: os._exit(1)\n"
    )
    install.env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    install.set(cromwell__max_tries=1)
    workflow_id = fake.add()
    with install.started():
        wait_until(lambda: install.sql("SELECT 1 FROM queue WHERE reason LIKE 'cannot start%'"), "the reason")
        (tmp_path / "sitecustomize.py").unlink()
        install.wait_for(workflow_id)


def test_a_bug_is_reported_by_its_place_and_the_process_goes_on():
    ended = b'{"status": "Succeeded", "workflowName": "Wgs"}'
    with Collectors(FilesSettings()) as collectors:
        with pytest.raises(Fault, match=r"TypeError at document\.py") as raised:
            collectors.ended_root(Reply("id", ["hunter2"], Faults()), accept_unsettled=False)
        assert "hunter2" not in str(raised.value)
        assert collectors.ended_root(Reply("id", ended, Faults()), accept_unsettled=False).name == "Wgs"
