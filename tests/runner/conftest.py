import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def command(tmp_path_factory):
    """Start `icl-book` as a user would, with no data folder or cache of this machine's."""
    environment = {name: value for name, value in os.environ.items() if name != "ICL_BOOK_DATA"}
    environment["ICL_BOOK_CACHE"] = str(tmp_path_factory.mktemp("cache"))

    def start(*arguments, cwd, scripts=Path(sys.executable).parent):
        return subprocess.Popen(
            [scripts / "icl-book", *map(str, arguments)],
            cwd=cwd,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell ignores Ctrl-C for its background jobs, and children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )

    return start


@pytest.fixture(scope="session")
def icl_book(command):
    """Run `icl-book` to its end, check its exit status and give what it printed."""

    def run(*arguments, status=0, **options):
        process = command(*arguments, **options)
        printed, _ = process.communicate(timeout=900)
        assert process.returncode == status, printed
        assert "Traceback" not in printed, printed
        return printed

    return run


@pytest.fixture(scope="module")
def visit(program):
    """Open a page from disk in Chromium, and check that it asks for nothing from outside."""
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        arguments = ["--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=chromium, args=arguments)

        def visit(path, width=1280, query="", drawn=False, scheme="light"):
            size, phone, problems = {"width": width, "height": 900}, width < 500, []
            page = browser.new_page(
                viewport=size, has_touch=phone, is_mobile=phone, color_scheme=scheme
            )
            page.route(
                "http*://**", lambda route: problems.append(route.request.url) or route.abort()
            )
            page.on("requestfailed", lambda request: problems.append(request.url))
            page.on("pageerror", lambda error: problems.append(str(error)))
            page.on("console", lambda said: said.type == "error" and problems.append(said.text))
            page.goto(path.as_uri() + query, timeout=120_000)
            page.evaluate("window.MathJax?.startup?.promise")
            if drawn:  # as if the reader had scrolled past every figure
                page.evaluate("dispatchEvent(new Event('beforeprint'))")
            assert problems == []
            opened.append(problems)
            return page

        opened = []
        yield visit
        browser.close()
        assert not any(opened)  # nor did anything that a test clicked on
