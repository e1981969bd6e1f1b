"""Child processes that end with their parent, however it ends."""

import logging
import os
import subprocess
import sys
import threading
import time

from tuwen.settings import Settings

RESTART_SECONDS = 2
TRY_LATER = 75  # a job's exit status, when a shared service is away

log = logging.getLogger(__name__)


def spawn(settings: Settings, module: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Run a module that calls `end_with_parent`, on the same catalogue as `settings`."""
    url = settings.database_url
    environment = os.environ | {
        "TUWEN_DATA_DIR": str(settings.data_dir),
        "TUWEN_DATABASE_URL": url.get_secret_value() if url else "",
        "TUWEN_STORAGE_URL": settings.storage_url or "",
        "TUWEN_MILVUS_URL": str(settings.milvus_url or ""),
        "PYTHONUTF8": "1",  # for the names in a zip file, whatever the locale
        # A thread that spins while it waits takes that time from searches.
        "OMP_WAIT_POLICY": "PASSIVE",
    }
    # -P keeps the current folder off the import path. Ctrl-C reaches only the parent's group.
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, process_group=0)


def end_with_parent() -> None:
    """The system closes the parent's end of standard input even after SIGKILL."""

    def watch() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def keep_a_worker(settings: Settings) -> None:
    while True:
        with spawn(settings, "tuwen.jobs.worker") as worker:
            status = worker.wait()
        log.error("The worker ended with the status %d. Starting another.", status)
        time.sleep(RESTART_SECONDS)
