"""Starts Chromium for the tests of web pages."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@contextmanager
def launch_browser():
    if not (path := shutil.which("chromium")) and not os.environ.get("REQUIRE_BROWSER"):
        pytest.skip("requires Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=BROWSER_FLAGS)
