"""Real servers on loopback, for as long as a block lasts."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile

import psutil
import requests

COMMAND = [sys.executable, "-c", "import sys, monai_breast.cli as cli; sys.exit(cli.main())"]


@contextmanager
def serving(command, probe, **options):
    """Add a free `--port` to the command, and yield its URL once `probe` answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with TemporaryFile("w+") as log:
        process = psutil.Popen(
            [*map(str, command), "--port", str(port)], stdout=log, stderr=subprocess.STDOUT, **options
        )
        try:
            deadline = time.monotonic() + 240
            while not _answers(url + probe):
                log.seek(0)
                assert process.poll() is None and time.monotonic() < deadline, log.read()
                time.sleep(0.2)
            yield url
        finally:
            with suppress(psutil.NoSuchProcess):
                for one in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        one.kill()
            process.wait()


def _answers(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


@contextmanager
def labelling(manifest, *options):
    """MONAI Label's own client, connected to `monai-breast label`."""
    from monailabel.client import MONAILabelClient

    with serving([*COMMAND, "label", manifest, *options], "/info/") as url:
        yield MONAILabelClient(url, tmpdir=str(manifest.parent), client_id="reader 1")
