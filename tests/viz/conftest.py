import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a drawing or a run offline. Any script error or further request fails the test."""
    contexts, errors, requests = [], [], []

    def visit(saver, phone=False, **options):
        size = {"width": 375, "height": 700} if phone else {"width": 1200, "height": 700}
        options = {"viewport": size, "has_touch": phone, "is_mobile": phone, **options}
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(saver.save(tmp_path / "page.html").as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert errors == [] and len([x for x in requests if not x.startswith("data:")]) == len(contexts)
