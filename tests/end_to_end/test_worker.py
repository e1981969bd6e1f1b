"""Jobs on a real server, with real workers."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.admin import activate, retrain
from tests.support import TUWEN, BusyClient, finished, server, wait_until, zipped


def started(log, pattern, count=1):
    """The process id in the log's `count`th line of this pattern, once there is one."""
    return int(wait_until(lambda: re.findall(pattern, log.read_text())[count - 1 :])[0])


def is_gone(process):
    status = Path(f"/proc/{process}/stat")
    return not status.exists() or " Z " in status.read_text()


def test_a_busy_client_loses_nothing_in_a_retrain_and_a_rollback(tmp_path, coded):
    log = tmp_path / "log"
    with server(log) as http:
        imported = finished(http, http.post("/v1/imports", files=zipped(coded)))
        assert imported["result"]["photos"]["added"] == 36
        worker = started(log, r"Worker (\d+)")
        assert os.getpriority(os.PRIO_PROCESS, worker) > os.getpriority(os.PRIO_PROCESS, 0)
        with BusyClient(http) as client:
            model = finished(http, retrain(http))["result"]["model"]
            wait_until(lambda: model in client.models)
            finished(http, activate(http, "pretrained"))
            client.stop()
        assert client.models == {"pretrained", model}
        http.process.kill()
        wait_until(lambda: is_gone(worker), seconds=60)


@pytest.mark.long
def test_jobs_take_turns_can_be_cancelled_and_outlive_a_killed_worker(tmp_path, coded):
    def state(accepted):
        return http.get(accepted.headers["location"]).json()

    def start_worker():
        with log.open("a") as output:
            return subprocess.Popen([*TUWEN, "worker"], stdout=output, stderr=output)

    log, jobs = tmp_path / "worker.log", tmp_path / "data/jobs"
    workers = [start_worker()]
    try:
        with server(tmp_path / "log", "--no-worker") as http:
            finished(http, http.post("/v1/imports", files=zipped(coded)))
            endless, wanted = (retrain(http, {"epochs": n}) for n in (100_000, 1200))
            wait_until(lambda: state(endless)["curves"].get("Training", {}).get("loss"))
            assert (state(endless)["stage"]["title"], state(wanted)["state"]) == (
                "Training",
                "queued",
            )
            http.post(f"{endless.headers['location']}/cancel")
            wait_until(lambda: is_gone(started(log, r"Job 2 runs in process (\d+)")), seconds=60)

            wait_until(lambda: list(jobs.glob("3/*.checkpoint")))
            workers[0].send_signal(signal.SIGKILL)
            wait_until(lambda: is_gone(started(log, r"Job 3 runs in process (\d+)")), seconds=60)
            assert state(wanted)["state"] == "running"
            http.patch("/v1/images/1", json={"labels": ["changed meanwhile"]})
            workers.append(start_worker())
            os.kill(started(log, r"Job 3 runs in process (\d+)", count=2), signal.SIGKILL)

            job = finished(http, wanted)
            assert any(line.startswith("Resuming after epoch") for line in job["log"])
            assert http.get("/readyz").json()["model"] == job["result"]["model"]
            assert state(endless)["state"] == "cancelled"
            wait_until(lambda: [path.name for path in jobs.iterdir()] == ["queue"], seconds=60)
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
