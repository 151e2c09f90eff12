"""The console, in headless Chromium. The tests share one browser and one server."""

import re
import shutil
from types import SimpleNamespace

import pytest
from console_rig import LOW_CONTRAST, OVERFLOWING, MockUpstream, completion
from fastapi.responses import HTMLResponse, JSONResponse, Response
from playwright.sync_api import expect, sync_playwright

from disco_edit import Memory
from disco_edit.core.facts import new_fact
from disco_edit.server.access import Keys
from disco_edit.server.app import create_app
from disco_edit.server.message_log import MessageLog
from disco_edit.server.observer import Observer
from disco_edit.server.proxy import Proxy

MARKUP = "<img src=x onerror=\"document.title='ran'\"> </script>"
TRIAL, PRO = "How long is the free trial?", "How much does the Pro plan cost?"
NEAR_MISS = "when do I start paying?"
THRESHOLD = 0.9  # so that `NEAR_MISS` is one


@pytest.fixture(scope="module")
def shared(run_app_for_module, tmp_path_factory):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    memory = Memory(tmp_path_factory.mktemp("console") / "facts.db", threshold=THRESHOLD)
    memory.add(TRIAL, "21 days", outdated=["14 days"])
    memory.add(PRO, "$12 a month", "Pro plan")
    memory.add("Which city is the Eiffel Tower in?", "Rome", "Eiffel Tower")
    memory.add("Who is the mayor of Rome?", "Ada Holm", "Rome")
    upstream, observer = MockUpstream(memory), Observer(memory, log := MessageLog())
    upstream.url = str(run_app_for_module(upstream.app).base_url)
    proxy = Proxy(f"{upstream.url}/v1", "upstream-key", 60, memory, observer)
    keys = Keys("ask", "admin", {"acme-key": "acme"})
    http = run_app_for_module(create_app(proxy, memory, observer, keys, 64))
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page, errors, requests = browser.new_context().new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := str(http.base_url))
        expect(page.locator("#sign-in")).to_be_visible()
        own = {"url": url, "seed": memory.copy(), "errors": errors, "requests": requests}
        yield SimpleNamespace(
            page=page, memory=memory, upstream=upstream, http=http, log=log, **own
        )


@pytest.fixture
def page(shared):
    """The console, signed in, with the first four facts and an empty log."""
    shared.memory.store.copy_from(shared.seed.store)
    shared.upstream.reset()
    for entry in shared.log.page(["hit", "near_miss", "miss"], None, None, None, 0, 1000)[0]:
        shared.log.erase(entry["id"])
    page = shared.page
    page.evaluate("sessionStorage.clear(); sessionStorage['disco-edit-key'] = 'admin'")
    page.goto(f"{shared.url}/")
    expect(page.locator("#model")).to_have_value("mock")
    yield page
    errors, shared.errors[:] = list(shared.errors), []
    assert not errors
    assert (page.title(), page.locator("img").count()) == ("disco-edit console", 0)
    assert all(one.removeprefix("blob:").startswith("http://127.0.0.1:") for one in shared.requests)


@pytest.fixture
def memory(shared):
    return shared.memory


@pytest.fixture
def upstream(shared):
    return shared.upstream


def press(place, label):
    place.locator(f"button:text-is('{label}'):visible").first.click()


def go(page, name):
    page.click(f"nav a[href='#{name}']")


def send(page, message, wait=True):
    turn = page.locator("#turns article").nth(page.locator("#turns article").count())
    page.fill("#message", message)
    page.press("#message", "Enter")
    if wait:
        expect(turn).to_contain_text("Ask again")
    return turn


def field(page, name):
    return page.locator(f"#fact [name={name}]")


def as_user(shared, *turns, key="ask"):
    roles = ["user", "assistant"] * len(turns)
    messages = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=False)]
    headers = {"authorization": f"Bearer {key}"}
    return shared.http.post("/v1/chat/completions", json={"messages": messages}, headers=headers)


def upload(page, name, text):
    file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    page.set_input_files("#file", file)


def test_each_candidate_has_its_id_threshold_and_reason(page, upstream):
    turn = send(page, "Who is the mayor of the city that the Eiffel Tower is in?")
    first, second = turn.locator("li.used").all()
    expect(first).to_contain_text(re.compile(r"threshold 0\.9#3 .*Rome.*reaches the threshold"))
    expect(second).to_contain_text(
        re.compile(r"threshold 0\.18#4 .*hop 2 · it follows from fact 3")
    )
    press(second, "Change")
    expect(field(page, "target")).to_have_value("Ada Holm")
    press(page, "Close")
    page.click("#restart")
    expect(send(page, NEAR_MISS).locator("li.unused").first).to_contain_text(
        re.compile(r"Near miss.*threshold 0\.9#1 .*below the threshold", re.S)
    )
    page.click("#restart")
    upstream.reply = completion("The free trial is 14 days long.")
    expect(send(page, TRIAL).locator("li.used")).to_contain_text("outdated value “14 days”")


def test_correcting_an_answer_changes_the_fact_that_was_used_and_asks_again(page, memory):
    turn = send(page, "hi, how long is the free trial?")
    expect(turn.locator(".before")).to_contain_text("I do not know.")
    press(turn, "Correct this answer")
    press(page, "Change fact 1")
    field(page, "target").fill(MARKUP)
    press(page, "Save")
    again = page.locator("#turns article").nth(1)
    expect(again.locator(".verdict.good")).to_contain_text("The message got fact")
    expect(again.locator(".before .reply")).to_have_text("It is 21 days.")
    expect(again.locator(".after .reply")).to_have_text(f"It is {MARKUP}.")
    assert [fact.target for fact in memory.facts if fact.prompt == TRIAL] == [MARKUP]


def test_a_near_miss_becomes_a_wording_and_a_fix_that_fails_says_so(page, memory, upstream):
    turn = send(page, NEAR_MISS)
    expect(turn.locator(".after .reply")).to_have_text("I do not know.")
    press(turn, "Correct this answer")
    press(page, "Add as a wording of fact 1")
    again = page.locator("#turns article").nth(1)
    expect(again.locator(".verdict.good")).to_be_visible()
    expect(again.locator(".after .reply")).to_have_text("It is 21 days.")
    assert (len(memory.facts), memory.facts[-1].wordings) == (4, (NEAR_MISS,))
    press(turn, "Change")  # the older turn still names the fact's first id
    expect(field(page, "wordings")).to_have_value(NEAR_MISS)
    field(page, "valid_until").fill("2001-01-01")
    press(page, "Save")
    expect(page.locator(".verdict.warning")).to_contain_text("this message did not get it")


def test_a_follow_up_is_stored_with_its_subject(page, memory):
    send(page, PRO)
    press(send(page, "how much storage does it come with?"), "Correct this answer")
    expect(page.locator("#about")).to_have_value("Pro plan")
    page.fill("#about", "")
    press(page, "Add a new fact")
    expect(page.locator("#correct-dialog .problem")).to_contain_text("what the message is about")
    page.fill("#about", "Pro plan")
    press(page, "Add a new fact")
    field(page, "target").fill("2 TB")
    press(page, "Save")
    expect(page.locator(".after .reply").nth(2)).to_have_text("It is 2 TB.")
    new = memory.facts[-1]
    assert (new.prompt, new.subject) == ("how much storage does Pro plan come with?", "Pro plan")


def test_the_log_pages_and_filters_and_a_near_miss_outlasts_a_change(page, shared, memory):
    as_user(shared, "Hello", f"Welcome! {MARKUP}", NEAR_MISS)
    as_user(shared, "Who wrote Hamlet?")
    for _ in range(26):
        as_user(shared, TRIAL)
    go(page, "log")
    entries, pager = page.locator("#log-entries article"), page.locator("#log-pages")
    expect(pager).to_contain_text("1–25 of 28")
    press(pager, "Next")
    expect(entries).to_have_count(3)
    expect(entries.first).to_contain_text("It is 21 days.")
    expect(entries.last.locator(".earlier")).to_contain_text(f"assistant: Welcome! {MARKUP}")
    page.select_option("#log-outcome", label="Misses and near misses")
    expect(entries.locator(".question")).to_have_text(["Who wrote Hamlet?", NEAR_MISS])
    changed = memory.add(TRIAL, "30 days")
    expect(entries.last).to_contain_text(f"changed since, into fact {changed}")
    press(entries.first, "Erase")
    page.click("#confirm")
    expect(entries).to_have_count(1)
    as_user(shared, "Who wrote Faust?")
    press(page, "Show new messages")
    expect(entries.first).to_contain_text("Who wrote Faust?")


def test_a_logged_answer_is_fixed_in_its_scope_and_saved_as_a_case(page, shared, memory, cli):
    as_user(shared, "hi, how long is the free trial?", key="acme-key")
    go(page, "log")
    press(page.locator("#log-entries"), "Fix")
    press(page, "Change it for this scope only")
    field(page, "target").fill("90 days")
    press(page, "Save")
    turn = page.locator("#turns article")
    expect(turn.locator(".reply")).to_have_text(["It is 21 days.", "It is 90 days."])
    assert [(f.scope, f.target) for f in memory.facts if f.prompt == TRIAL] == [
        (None, "21 days"),
        ("acme", "90 days"),
    ]
    press(turn, "Mark as fixed")
    press(turn, "Save as a test case")
    page.fill("#case [name=expect]", "90 days")
    with page.expect_download() as download:
        press(page, "Download cases.jsonl")
    download.value.save_as(cases := memory.store.path.with_name("cases.jsonl"))
    model = f"{shared.upstream.url}/v1"
    test = "memory", "test", cases, "--memory", memory.store.path, "--upstream", model
    assert "1 of 1 questions pass" in cli(*test).out
    memory.remove(memory.facts[-1].id)
    assert cli(*test).status == 1
    go(page, "log")
    expect(page.locator("#log-entries article .actions").first).to_contain_text("FixedScope: acme")
    page.check("#log-unfixed")
    expect(page.locator("#log-pages")).to_contain_text("No message matches")


def test_the_preview_has_every_warning_before_anything_is_stored(page, memory):
    before, preview = memory.facts, page.locator("#preview")
    rows = [f"Who leads team {n}?,{name},,x" for n in range(6) for name in ("Al", "Bo")]
    rows += f"{TRIAL},30 days,yes,x", "What is the price of the Pro plan?,$15 a month,,x"
    table = "\n".join(["prompt,target_new,verbatim,colour", *rows])
    go(page, "import")
    upload(page, "new.csv", table)
    expect(preview.locator(".banner.warning")).to_contain_text(
        re.compile("new.csv.*ignoring 'colour'")
    )
    expect(preview).to_contain_text(f"may conflict with fact 2: {PRO}")
    expect(preview.locator("li", has_text="The later row has")).to_have_count(6)
    changes = "Answer: 21 days → 30 days", "Outdated: 14 days → 14 days | 21 days", "no → yes"
    expect(preview.locator("li p:has(ins)")).to_contain_text(list(changes))
    press(preview, "Cancel")
    expect(preview).to_be_hidden()
    assert memory.facts == before

    upload(page, "new.csv", f"prompt,target_new,source\n{TRIAL},30 days,old.csv")
    expect(preview).to_contain_text("21 days → 30 days")
    memory.add(TRIAL, "25 days")
    press(preview, "Import")
    expect(preview).to_contain_text("25 days → 30 days")
    assert memory.facts[-1].target == "25 days"
    held = []
    page.route("**/facts/import?*", lambda route: held.append(route), times=1)
    press(preview, "Import")
    expect(preview).to_contain_text("Importing new.csv")
    expect(preview.locator("button")).to_have_count(0)
    page.wait_for_timeout(50)
    held.pop().continue_()
    expect(preview).to_contain_text("1 fact stored")
    go(page, "history")
    expect(page.locator("#writes > li").first).to_contain_text("Imported new.csv")


def test_history_pages_back_to_the_first_write_and_undoes(page, memory):
    for number in range(24):
        memory.put(new_fact(f"Who has locker {number}?", "Al"))
    go(page, "history")
    rows = page.locator("#writes > li")
    press(rows.first, "Undo")
    page.click("#confirm")
    expect(rows.first).to_contain_text(re.compile(r"Undid write \d+ 0 stored, 1 taken out of use"))
    assert len(memory.facts) == 27
    press(page.locator("#write-pages"), "Last")
    expect(page.locator("#write-pages")).to_contain_text("26–29 of 29")
    expect(rows.last).to_contain_text(f"Write 1 {TRIAL} 21 days")
    rows.last.locator("summary").click()
    expect(rows.last.locator("details li")).to_contain_text(f"#1 {TRIAL}")


def test_every_field_is_in_the_form_and_the_table_and_a_second_tab_follows(page, shared, memory):
    other = page.context.new_page()
    other.add_init_script("sessionStorage['disco-edit-key'] = 'admin'")
    other.goto(f"{shared.url}/#facts")
    expect(other.locator("#fact-rows tr")).to_have_count(4)
    texts = {"prompt": "When does the café open?", "target": "At nine", "subject": "Le Café"}
    texts |= {"scope": "acme", "source": "the door", "valid_from": "2020-01-02"}
    texts |= {"valid_until": "2990-01-31"}
    lists = {"aliases": ("Chez Bo",), "wordings": ("Open yet?", "Hours?"), "outdated": ("ten",)}
    go(page, "facts")
    page.click("#add")
    for name, text in (texts | {name: "\n".join(own) for name, own in lists.items()}).items():
        field(page, name).fill(text)
    field(page, "verbatim").check()
    press(page, "Save")
    expect(other.locator("#fact-rows tr")).to_have_count(5)
    row, fact = other.locator("#fact-rows tr").first.inner_text(), memory.facts[-1]
    other.close()
    assert (texts | lists | {"verbatim": True}).items() <= vars(fact).items()
    for text in (*texts.values(), *sum(lists.values(), ()), "Verbatim: yes", f"#{fact.id}"):
        assert text in row
    for query, found in (("CAFE", fact.id), ("#2", 2), (str(fact.id), fact.id), ("3", 3)):
        page.fill("#search", query)
        expect(page.locator("#fact-rows td").first).to_have_text(f"#{found}")
    with page.expect_download() as download:
        page.click("#export-csv")
    assert "Chez Bo" in download.value.path().read_text("utf-8")


def test_a_change_keeps_the_other_fields_and_does_not_overwrite_a_newer_one(page, memory):
    memory.add("Who leads Acme?", "Bo", verbatim=True, outdated=["Ada\nHolm", "Al"])
    go(page, "facts")
    rows = page.locator("#fact-rows tr")
    expect(rows).to_have_count(5)
    press(rows.first, "Change")
    field(page, "prompt").fill("Who runs Acme?")
    memory.add("Who leads Acme?", "Cy")
    press(page, "Save")
    expect(page.locator("#fact .problem")).to_contain_text("changed meanwhile")
    field(page, "verbatim").uncheck()
    press(page, "Save")
    expect(rows.first).to_contain_text("Who runs Acme?")
    new = memory.facts[-1]
    assert (new.target, new.verbatim, new.outdated) == ("Cy", False, ("Ada\nHolm", "Al", "Bo"))
    press(rows.first, "Remove")
    page.click("#confirm")
    press(page, "Restore it")
    expect(rows.first).to_contain_text("Who leads Acme?")


def test_a_wrong_key_is_called_wrong_and_signing_out_forgets_the_right_one(page):
    send(page, TRIAL)
    page.click("#sign-out")
    for key, problem in (("wrong", "is wrong"), ("ask", "may only ask"), ("ключ", "is wrong")):
        page.fill("#key", key)
        press(page, "Sign in")
        expect(page.locator("#sign-in .problem")).to_contain_text(problem)
    assert "21 days" not in page.content()
    assert page.evaluate("sessionStorage.length") == 0
    page.fill("#key", "admin")
    press(page, "Sign in")
    expect(page.locator("#message")).to_be_visible()


def test_a_server_with_no_keys_no_log_and_a_model_that_answers_hops(page, shared, run_app):
    observer, url = Observer(memory := shared.seed.copy(), None), f"{shared.upstream.url}/v1"
    proxy = Proxy(url, "", 60, memory, observer, extra_calls=True)
    page.goto(f"{run_app(create_app(proxy, memory, observer, Keys(), 64)).base_url}/#log")
    expect(page.locator("#log-about")).to_contain_text("The log is off")
    expect(page.locator("#sign-in:visible, #sign-out:visible")).to_have_count(0)
    go(page, "try")
    shared.upstream.reply = completion("Rome")
    hops = send(page, "Who is the mayor of the city where the Colosseum is?").locator("li.used")
    expect(hops).to_contain_text(["the model answered this hop itself", "#4 Who is the mayor"])
    press(hops.first, "Add as a fact")
    expect(field(page, "subject")).to_have_value("Colosseum")
    page.goto(shared.url)


def test_what_the_upstream_says_is_shown_as_its_own(page, upstream):
    refused = JSONResponse({"error": {"message": "Bad token."}}, 401)
    upstream.models = refused
    page.reload()
    expect(page.locator("#model-problem")).to_contain_text("status 401: Bad token.")
    for upstream.reply, shown in (
        (refused, "The upstream answered with status 401: Bad token."),
        (JSONResponse({"error": "Busy."}), "The upstream answered with an error: Busy."),
        (HTMLResponse(MARKUP, 502), f"The upstream answered with status 502: {MARKUP}"),
        (Response("hello"), "The upstream's reply is not a chat completion: hello"),
        (JSONResponse({"choices": []}), "The upstream's reply is not a chat completion"),
        (completion(None, refusal="I cannot."), "The model refused: I cannot."),
        (completion(None, "content_filter"), "content filter"),
        (completion(""), "The reply is empty."),
        (completion("It is twen", "length"), "It is twenCut off at the token limit"),
    ):
        page.evaluate("document.getElementById('restart').click()")
        expect(send(page, TRIAL).locator(".after")).to_contain_text(shown)
    expect(page.locator("#sign-in")).to_be_hidden()


def test_a_wait_can_be_cancelled_or_dropped_and_typed_text_stays(page, upstream):
    upstream.open.clear()
    turn = send(page, TRIAL, wait=False)
    while len(upstream.requests) < 2:
        page.wait_for_timeout(50)
    press(turn, "Cancel")
    expect(turn.locator(".after")).to_contain_text("Cancelled.")
    expect(page.locator("#message")).to_have_value(TRIAL)
    assert upstream.abandoned.wait(30)

    send(page, PRO, wait=False)
    page.click("#restart")
    turn = send(page, TRIAL, wait=False)
    page.fill("#message", "typed meanwhile")
    upstream.open.set()
    expect(turn).to_contain_text("Ask again")
    expect(page.locator("#turns .question")).to_have_text([TRIAL])
    expect(page.locator("#message")).to_have_value("typed meanwhile")
    page.press("#message", "Enter")
    expect(page.locator("#turns .after .reply")).to_have_count(2)
    assert PRO not in str([turn["content"] for turn in upstream.requests[-1]["messages"][:-1]])

    go(page, "facts")
    page.click("#add")
    field(page, "prompt").fill("Who is it?")
    press(page, "Save")
    expect(page.locator("#fact .problem")).to_contain_text("Give the answer")
    page.keyboard.press("Escape")
    press(page.locator("#fact-rows"), "Change")
    press(page, "Close")
    page.click("#add")
    expect(field(page, "prompt")).to_have_value("Who is it?")


def test_each_page_fits_a_phone_and_has_contrast_in_both_schemes(page, shared, memory):
    def check():
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(LOW_CONTRAST) == []
        assert page.evaluate(OVERFLOWING) == []

    memory.add(f"What is {'x' * 80}?", "A long answer. " * 20, valid_until="2001-01-01")
    as_user(shared, NEAR_MISS)
    page.set_viewport_size({"width": 360, "height": 740})
    press(send(page, TRIAL), "Correct this answer")
    expect(page.locator("#correct-dialog")).to_be_visible()
    check()
    press(page, "Close")
    go(page, "import")
    upload(page, "a.csv", f"prompt,target_new,colour\n{TRIAL},30 days,red")
    for name, loaded in (("import", "ins"), ("log", "article"), ("history", "li"), ("facts", "td")):
        go(page, name)
        expect(page.locator(f"[data-view={name}] {loaded}").first).to_be_visible()
        check()
    press(page.locator("#fact-rows"), "Change")
    check()
    field(page, "subject").fill("x")
    press(page, "Save")
    expect(page.locator("#fact-rows [data-label=Subject]").first).to_have_text("x")
    page.set_viewport_size({"width": 1280, "height": 720})
    press(page.locator("#fact-rows"), "Remove")
    page.click("#confirm")
    expect(notice := page.locator(".notice.warning")).to_be_visible()
    check()
    notice.get_by_label("Close this notice").click()
    expect(notice).to_have_count(0)
    page.evaluate("document.querySelector('h1').style = 'color: #777; min-width: 200vw'")
    assert page.evaluate(LOW_CONTRAST)[0].startswith("4.48 <h1") and page.evaluate(OVERFLOWING)
