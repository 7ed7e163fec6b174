"""Real Firefox for the main paths through the pages, driven by Mozilla's Marionette client."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

# Firefox's automation settings switch off its telemetry and updates. With no DNS it reaches only loopback.
_PREFERENCES = {
    "datareporting.policy.dataSubmissionEnabled": "false",
    "toolkit.telemetry.enabled": "false",
    "app.normandy.enabled": "false",
    "app.shield.optoutstudies.enabled": "false",
    "messaging-system.rsexperimentloader.enabled": "false",
    "services.settings.server": '"data:,"',
    "network.dns.disabled": "true",
    "network.captive-portal-service.enabled": "false",
    "network.connectivity-service.enabled": "false",
}


class Firefox:
    def __init__(self, session):
        self.session = session

    def open(self, address):
        self.session.navigate(address)

    def click(self, selector):
        self.session.find_element("css selector", selector).click()

    def texts(self, selector):
        """Waits until something matches."""
        self.session.find_element("css selector", selector)
        return [
            each.get_property("textContent") for each in self.session.find_elements("css selector", selector)
        ]


@contextlib.contextmanager
def firefox():
    """Without one, the test is skipped, except in CI."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Install Firefox for this test.")
    from marionette_driver.marionette import Marionette

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as profile:
        preferences = _PREFERENCES | {"marionette.port": port}
        Path(profile, "user.js").write_text(
            "".join(f'user_pref("{k}", {v});\n' for k, v in preferences.items())
        )
        command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
        with subprocess.Popen(
            command, env=os.environ | {"HOME": profile}, stderr=subprocess.DEVNULL
        ) as process:
            try:
                session = Marionette("127.0.0.1", port=port)
                session.start_session(timeout=120)
                session.timeout.implicit = 30
                yield Firefox(session)
                session.delete_session()
            finally:
                process.terminate()
