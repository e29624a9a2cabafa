"""Debian's Chromium, which can reach only this machine."""

import json
import shutil
from contextlib import suppress

import pytest
from selenium import webdriver
from selenium.common.exceptions import WebDriverException

from tests.sweep.harness import wait_for

needs_browser = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs chromium and chromium-driver")


class Browser:
    def __init__(self, folder):
        options = webdriver.ChromeOptions()
        flags = "headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "window-size=1366,900"
        closed = "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "no-proxy-server"
        for flag in (*flags, *closed, f"user-data-dir={folder / 'chromium'}"):
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def open(self, address):
        self.driver.get(address)

    @property
    def text(self):
        return self.driver.execute_script("return document.body?.innerText ?? ''")

    def wait_for_text(self, text):
        wait_for(lambda: text in self.text, 90)

    def click(self, text, tag="*"):
        def clicked():
            with suppress(WebDriverException):
                found = self.driver.find_elements("xpath", f"//{tag}[normalize-space(.)='{text}']")
                for element in filter(lambda each: each.is_displayed(), found):
                    self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
                    element.click()
                    return True

        wait_for(clicked, 90)

    def requests(self):
        """Since this was last asked."""
        events = (json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance"))
        return [each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"]
