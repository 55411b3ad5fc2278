import os
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import sync_playwright

from tests.e2e.browser import BROWSER_FLAGS


@pytest.fixture(scope="session")
def browser():
    """Chromium from PATH, or else Playwright's own."""
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        installed = subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"])
        if installed.returncode and not os.environ.get("CI"):
            pytest.skip("Chromium is not on PATH, and Playwright could not download it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=BROWSER_FLAGS)
