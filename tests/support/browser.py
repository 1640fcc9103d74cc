"""Headless Chromium, from PATH."""

import shutil

from selenium import webdriver

from tests.support.toolchain import require

_FLAGS = (
    "--headless=new",
    "--no-sandbox",  # Containers rarely allow it, and the browser only loads our own page.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1240,1100",
)


def chromium() -> webdriver.Chrome:
    """Use it in a `with`, which ends the browser."""
    require("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in _FLAGS:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
