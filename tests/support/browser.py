"""Opens pages in the system's Chromium, through Playwright."""

import shutil
from contextlib import contextmanager

from tests.support.helpers import missing, need_package

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_PATIENCE_MILLISECONDS = 60_000


@contextmanager
def chromium():
    need_package("playwright")
    program = next(filter(None, map(shutil.which, _NAMES)), None) or missing("Chromium or Chrome")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def tab(browser, file, fragment="", width=1280, **options):
    """A tab on the file, which may log nothing, raise nothing and ask for no other file."""
    with browser.new_context(viewport={"width": width, "height": 700}, **options) as context:
        page, complaints, requests = context.new_page(), [], set()
        page.set_default_timeout(_PATIENCE_MILLISECONDS)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
        page.goto(file.as_uri() + fragment)
        yield page
        assert complaints == []
        assert requests == {file.as_uri()}
