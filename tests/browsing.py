"""Headless Chromium, and a TensorBoard on the loopback address."""

import contextlib
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import sync_playwright

_QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextlib.contextmanager
def browser():
    """Yields a page."""
    programs = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    if not (program := next(filter(None, programs), None)):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=_QUIET)
        with contextlib.closing(chromium):
            page = chromium.new_page(viewport={"width": 1500, "height": 1100})
            page.set_default_timeout(90_000)
            yield page


@contextlib.contextmanager
def tensorboard(folder):
    """Yields its address."""
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={folder}", "--load_fast=false"]
    command += ["--host=127.0.0.1", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in server.stderr)
            yield next(filter(None, found))[0]
        finally:
            server.terminate()
