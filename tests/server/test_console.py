"""The console, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=\"document.title='ran'\"> </script>"


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
        assert not errors


def test_an_operator_tries_corrects_imports_and_undoes(serve, memory, page, tmp_path):
    url, requests = str(serve(keys=("ask", "admin"), hit_log=True).base_url), []
    page.on("request", lambda request: requests.append(request.url))
    facts = page.locator("#facts li")

    def send(message):
        page.click("#restart")
        page.fill("#message", message)
        page.click("text=Send")

    page.goto(url)
    page.fill("#key", "admin")
    page.click("text=Sign in")
    expect(facts).to_have_count(2)
    expect(page.locator("#model")).to_have_value("small")

    send("hi, how long is the free trial?")
    expect(page.locator(".after")).to_contain_text("21 days")
    expect(page.locator(".before")).not_to_contain_text("21 days")
    expect(page.locator("#turns .used")).to_contain_text("How long is the free trial? 21 days")
    expect(page.locator("#turns .unused")).to_contain_text("Rome")
    expect(page.locator("#hits .question")).to_have_text("hi, how long is the free trial?")

    send("Who is the CEO of Acme?")
    page.click("text=Correct this answer")
    page.fill("#target", MARKUP)
    page.check("#verbatim")
    page.click("#fact >> text=Save")
    expect(facts.first).to_contain_text(f"Who is the CEO of Acme? {MARKUP}")
    send("Who is the CEO of Acme?")
    expect(page.locator(".after")).to_contain_text(MARKUP[:20])

    page.fill("#search", "EIFFEL")
    expect(facts).to_have_count(1)
    page.click("text=Change")
    page.fill("#prompt", "The Eiffel Tower is in")
    page.click("#fact >> text=Save")
    expect(facts).to_contain_text(["The Eiffel Tower is in Rome"])
    page.click("#facts >> text=Remove")
    expect(facts).to_have_count(0)
    page.fill("#search", "")

    before = memory.facts
    (file := tmp_path / "new.csv").write_text(
        "prompt,target_new\nHow long is the free trial?,30 days\nWho makes the Voltra?,Kelo\n"
    )
    page.set_input_files("#file", file)
    expect(page.locator("#preview")).to_contain_text("replaces: How long is the free trial? 21")
    assert memory.facts == before
    page.click("#preview button >> text=Import")
    expect(facts).to_have_count(3)
    expect(page.locator("#history li").first).to_contain_text("new.csv")
    page.click("#history >> text=Undo")
    expect(facts).to_have_count(2)
    assert memory.facts == before
    with page.expect_download() as download:
        page.click("#export")
    assert "21 days" in download.value.path().read_text("utf-8")
    assert (page.title(), page.locator("img").count()) == ("disco-edit console", 0)
    assert all(request.removeprefix("blob:").startswith(url) for request in requests)


def test_without_keys_the_page_opens_at_once_and_the_log_is_off(serve, page):
    page.goto(str(serve().base_url))
    expect(page.locator("#facts li")).to_have_count(2)
    expect(page.locator("#hits")).to_contain_text("--hit_log")
    expect(page.locator("#sign-in")).to_be_hidden()


def test_an_operator_mends_a_miss_and_edits_the_wordings(serve, memory, page):
    question = "hi, how long is the free trial?"
    page.goto(str(serve().base_url))
    expect(page.locator("#model")).to_have_value("small")
    page.fill("#message", question)
    page.click("text=Send")
    page.click("#turns .unused >> text=Use for this question")
    expect(page.locator("#notice")).to_contain_text("Fact 3 now answers")
    assert (memory.facts[-1].subject, memory.facts[-1].wordings) == ("Eiffel Tower", (question,))
    page.click("#facts >> text=Change")
    expect(page.locator("#wordings")).to_have_value(question)
    page.fill("#wordings", "")
    page.click("#fact >> text=Save")
    expect(page.locator("#notice")).to_contain_text("Saved fact 4")
    assert memory.facts[-1].wordings == ()


def test_changing_a_fact_keeps_and_edits_verbatim_and_outdated(serve, memory, page):
    memory.add("Who leads Acme?", "Bo", verbatim=True, outdated=["Ada\nHolm", "Al"])
    page.goto(str(serve().base_url))
    expect(page.locator("#facts li").first).to_contain_text("verbatim · outdated: Ada Holm | Al")
    page.click("#facts >> text=Change")
    page.fill("#prompt", "Who runs Acme?")
    page.click("#fact >> text=Save")
    expect(page.locator("#notice")).to_contain_text("Saved fact 4")
    assert (memory.facts[-1].verbatim, memory.facts[-1].outdated) == (True, ("Ada\nHolm", "Al"))
    expect(page.locator("#verbatim")).not_to_be_checked()
    page.click("#facts >> text=Change")
    page.uncheck("#verbatim")
    page.fill("#outdated", "Al")
    page.click("#fact >> text=Save")
    expect(page.locator("#notice")).to_contain_text("Saved fact 5")
    assert (memory.facts[-1].verbatim, memory.facts[-1].outdated) == (False, ("Al",))
    page.click("#facts >> text=Change")
    page.fill("#scope", "acme")
    page.fill("#valid_until", "2990-01-31")
    page.click("#fact >> text=Save")
    expect(page.locator("#facts li").first).to_contain_text("scope: acme · until: 2990-01-31")
    page.click("#facts >> text=Remove")
    page.click("text=Restore it")
    expect(page.locator("#facts li").first).to_contain_text("#5")
