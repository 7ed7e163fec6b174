"""Real Chromium for tests of pages. A conftest.py imports the fixtures `browser` and `page`."""

import contextlib
import os
import shutil
import subprocess
import sys

import pytest

DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 375, "height": 740}

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
]

# Outputs that a page must show as they are. The markup sets window.hacked if it ever runs.
AWKWARD = {
    "markup": '</script><script>hacked=1</script><img src=x onerror="hacked=1"><!-- {{7*7}} &amp; ]]></svg>',
    "chinese": "我记得你喜欢喝绿茶，不加糖。",
    "right_to_left": "أتذكر أنك تحب الشاي الأخضر (2 أكواب).",
    "long_word": "x" * 100_000,
    "long_line": " ".join(f"word{number}" for number in range(11_200)),
}


def find_chromium():
    """Without one, the test is skipped, except in CI."""
    named = os.environ.get("HALO_CHROMIUM")
    found = next(filter(None, map(shutil.which, [named] if named else _NAMES)), None)
    if found is None:
        stop = pytest.fail if named or os.environ.get("CI") == "true" else pytest.skip
        stop("No browser for the tests of pages: install chromium, or set HALO_CHROMIUM to its path.")
    return found


@contextlib.contextmanager
def chromium():
    path = find_chromium()
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE)


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright is open, its event loop keeps other tests from running theirs."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """The test fails if a script raises, the policy blocks anything, or the page loads anything else."""
    faults = []
    with browser.new_context(viewport=DESKTOP) as context:
        context.set_default_timeout(30_000)
        opened = context.new_page()
        opened.on("pageerror", lambda error: faults.append(str(error)))
        opened.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        opened.on("request", lambda request: _is_local(request.url) or faults.append(request.url))
        yield opened
        assert opened.evaluate("window.hacked") is None
    assert faults == []


def fits(page):
    """Whether the page needs no sideways scrolling."""
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


@contextlib.contextmanager
def serving(*arguments, **options):
    """Run a `halo` command that prints its address first and serves until stopped. Yields that address."""
    command = [sys.executable, "-m", "halo_cli", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://"), f"{command} did not start"
            yield address.rstrip("/")
        finally:
            process.terminate()


def _is_local(url):
    return url.startswith(("file:", "blob:", "data:", "http://127.0.0.1:"))
