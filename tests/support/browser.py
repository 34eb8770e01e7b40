"""Drives headless Chromium through its DevTools pipe, which takes no package and no socket."""

import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager

from tests.support.helpers import missing

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
CHROMIUM = next(filter(None, map(shutil.which, _NAMES)), None) if os.name == "posix" else None

_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
_PATIENCE_SECONDS = 120


class Page:
    def __init__(self, process):
        self._process = process
        self._session = {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while "id" not in (reply := self._receive()):
            pass
        return reply["result"]

    def _receive(self):
        text = bytearray()
        while (byte := self._process.stdout.read(1)) != b"\0":
            assert byte, "the browser has gone"
            text += byte
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def open(self, path):
        self.call("Page.navigate", url=path.as_uri())
        while not self.run("location.protocol == 'file:' && document.readyState == 'complete'"):
            self._receive()

    def run(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]


@contextmanager
def browser(profile):
    # Chromium will not start as root with its sandbox on.
    program = CHROMIUM or missing("Chromium or Chrome")
    flags = [*_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    on_descriptors_3_and_4 = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*on_descriptors_3_and_4, program, *flags], **pipes) as process:
        watchdog = threading.Timer(_PATIENCE_SECONDS, process.kill)
        watchdog.start()
        try:
            yield Page(process)
        finally:
            watchdog.cancel()
            process.terminate()
