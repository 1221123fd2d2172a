import pytest


@pytest.fixture
def page(browser):
    """Fails the test on a console error, a request to elsewhere, or a script that ran."""
    problems, opened = [], browser.new_page()
    opened.on(
        "console",
        lambda message: message.type == "error" and "404" not in message.text and problems.append(message.text),
    )
    opened.on("pageerror", problems.append)
    opened.on("request", lambda it: it.url.startswith(("http://127.0.0.1:", "file:")) or problems.append(it.url))
    yield opened
    assert (problems, opened.evaluate("window.hit"), opened.locator("img").count()) == ([], None, 0)
    opened.close()
