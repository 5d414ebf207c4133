"""Drives headless Chromium through its DevTools protocol, over a pipe."""

import json
import os
import shutil
import subprocess
import time

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--headless", "--remote-debugging-pipe", "--disable-gpu", "--mute-audio", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"),
    *["--no-sandbox"] * (os.geteuid() == 0),  # without which it will not start as root
]
KEY_CODES = {"Enter": 13, "Tab": 9, "Escape": 27, " ": 32, "ArrowDown": 40, "ArrowRight": 39}


class Browser:
    def __init__(self, folder):
        # Chromium reads the protocol from descriptor 3 and writes it to 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >&2', "sh"]
        self._process = subprocess.Popen(
            [*shell, CHROMIUM, *FLAGS, f"--user-data-dir={folder / 'profile'}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self._unread, self._session, self.events = b"", {}, []
        self.downloads = folder / "downloads"
        saving = {"behavior": "allow", "downloadPath": str(self.downloads), "eventsEnabled": True}
        self.call("Browser.setDownloadBehavior", **saving)
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Runtime", "Log"):
            self.call(f"{domain}.enable")

    def close(self):
        with self._process:  # it ends when its pipe closes
            pass

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while "id" not in (answer := self._receive()):
            self.events.append(answer)
        assert "result" in answer, answer
        return answer["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read(2**20)
            assert more, "Chromium has ended."
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def value(self, script):
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{elements}.filter(e => e.checkVisibility()).map(e => e.textContent)")

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline and not self.errors, self.errors
            self.call("Runtime.getIsolateId")  # takes in the events that have come
            time.sleep(0.02)

    def _events(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    @property
    def errors(self):
        """Exceptions, and all that the page was refused, such as a request to a server."""
        logged = [each["entry"] for each in self._events("Log.entryAdded")]
        return self._events("Runtime.exceptionThrown") + [
            e for e in logged if e["level"] == "error"
        ]

    def open(self, path, width=1280, height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.call("Page.navigate", url=path.absolute().as_uri())
        self.wait_until(lambda: self._events("Page.loadEventFired"))

    def press(self, *keys):
        for key in keys:
            text = key if len(key) == 1 else "\r" * (key == "Enter")
            code = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0)}
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **code)
            self.call("Input.dispatchKeyEvent", type="keyUp", **code)

    def focus(self, selector):
        self.value(f"document.querySelector({json.dumps(selector)}).focus()")

    def save(self):
        """Press S, and return the file that the browser saves."""
        shutil.rmtree(self.downloads, ignore_errors=True)
        before = len(self.events)
        self.press("s")
        states = lambda: [each["params"].get("state") for each in self.events[before:]]  # noqa: E731
        self.wait_until(lambda: "completed" in states())
        (table,) = self.downloads.iterdir()
        return table
