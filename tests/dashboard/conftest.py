import pytest


@pytest.fixture(scope="module")
def window(browser):
    """A tab is much cheaper than a window. The pages keep nothing beyond their tab."""
    context = browser.new_context()
    context.new_page()  # or the window would close with each test's tab
    return context


@pytest.fixture
def page(window):
    """Fails the test on a console error, a request to elsewhere, or a script that ran."""
    problems, opened = [], window.new_page()
    opened.on(
        "console",
        lambda message: message.type == "error" and "404" not in message.text and problems.append(message.text),
    )
    opened.on("pageerror", problems.append)
    opened.on(
        "request",
        lambda request: request.url.startswith(("http://127.0.0.1:", "file:")) or problems.append(request.url),
    )
    yield opened
    assert (problems, opened.evaluate("window.hit"), opened.locator("img").count()) == ([], None, 0)
    opened.close()
