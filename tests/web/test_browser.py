"""The main paths, in Chromium."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from namzu_store import demo, transfer
from tests.support import chat, eventually, say
from tests.web.histories import hostile_session, long_session, played, script

pytestmark = pytest.mark.slow


def go(tab, site, path="/"):
    tab.goto(f"{site.origin}{path}{'&' if '?' in path else '?'}token={site.token}")
    tab.wait_for_selector("[data-ready]")


def scroll_until(tab, selector, by=100_000):
    eventually(lambda: tab.evaluate(f"void scrollBy(0, {by})") or tab.locator(selector).count())


def test_type_open_a_hit_and_go_back_by_keyboard_alone(store, site, tab):
    long_session(store), chat(store, "other")
    go(tab, site)
    tab.keyboard.type("/retri")
    expect(tab.locator(".hit mark")).to_have_text("retries")
    expect(tab).to_have_url(f"{site.origin}/?q=retri")
    for key in ("ArrowDown", "j", "Enter"):
        tab.keyboard.press(key)
    expect(tab.locator(".target mark")).to_have_text("retries")
    expect(tab.locator("a[data-turn]")).to_have_count(40)
    expect(tab.locator(".target")).to_be_in_viewport()
    tab.go_back()
    expect(tab.locator("#q")).to_have_value("retri")
    tab.go_back()
    expect(tab.locator("#rows > li")).to_have_count(2)


def test_a_filter_applies_as_it_is_typed_and_a_bad_one_says_why(store, site, tab):
    chat(store, "one", tags=["keep"]), chat(store, "two")
    go(tab, site)
    tab.get_by_text("Filters").click()
    tab.get_by_label("Since").fill("soon")
    expect(tab.get_by_role("alert")).to_contain_text("is not a time")
    tab.get_by_label("Since").fill("")
    tab.get_by_label("Tag").fill("keep")
    expect(tab.locator(".title")).to_have_text(["one"])


def test_the_list_pages_without_end_and_back_returns_to_the_same_place(store, site, tab):
    for n in range(100):
        chat(store, f"topic {n}")
    go(tab, site)
    scroll_until(tab, "text='topic 0'")
    expect(tab.locator(".title")).to_have_text([f"topic {n}" for n in reversed(range(100))])
    tab.get_by_text("topic 3", exact=True).click()
    expect(tab.locator("h1")).to_have_text("topic 3")
    tab.go_back()
    expect(tab.get_by_text("topic 3", exact=True)).to_be_in_viewport()


def test_a_transcript_pages_both_ways_without_a_gap_a_repeat_or_a_jump(store, site, tab):
    id = long_session(store, 60)
    go(tab, site, f"/sessions/{id}?at={store.search('retries')[0].seq}")
    expect(tab.locator(".target")).to_be_in_viewport()
    first = tab.locator(f"#{tab.locator('#flow > article').first.get_attribute('id')}")
    tab.evaluate("scrollTo(0, 0)")
    eventually(lambda: tab.evaluate("scrollY") > 500)
    expect(first).to_be_in_viewport()
    scroll_until(tab, "#flow >> text='question 0'", -100_000)
    scroll_until(tab, "#flow >> text='answer 59'")
    said = tab.locator("#flow > :is(.turn, .prompt, .tool_call)").all_inner_texts()
    numbers = [int(re.search(r"(Turn |question |Read\s+)(\d+)", text)[2]) for text in said]
    assert numbers == [m for n in range(60) for m in (n + 1, n, n, n)]


def test_the_outline_and_find_lead_to_their_messages(store, site, tab):
    go(tab, site, f"/sessions/{long_session(store)}")
    for n in (3, 33):
        tab.locator("#prompts").get_by_text(f"question {n}", exact=True).click()
        expect(tab.locator(".target")).to_contain_text(f"question {n}")
        expect(tab.locator(".target")).to_be_in_viewport()
    tab.go_back()
    expect(tab.locator("#flow").get_by_text("question 3", exact=True)).to_be_in_viewport()
    tab.wait_for_selector("[data-ready]")
    tab.get_by_label("Find in this session").fill("retries")
    tab.locator("#found a").click()
    expect(tab.locator(".target mark")).to_be_in_viewport()


def test_a_running_session_grows_and_keeps_what_the_reader_opened(store, site, tab):
    with store.create_session("/work") as session:
        with session.turn("begin", model="m") as turn:
            call = turn.tool_call("Lookup", {"query": "cats"})
            go(tab, site, f"/sessions/{session.id}")
            tab.get_by_text("no result yet").click()
            turn.tool_result(call, "nine lives")
            expect(tab.locator(".tool_call .result")).to_be_visible()
            for n in range(70):  # more than a page
                turn.add_message(say(f"step {n}"))
            turn.add_usage(prompt_tokens=10, cost=1.5)
        scroll_until(tab, "text='step 69'")
        expect(tab.locator(".turn")).to_contain_text("$1.50")
        tab.evaluate("scrollBy(0, 100000)")
        session.add_message("one more thing")
        expect(tab.locator("#flow").get_by_text("one more thing")).to_be_in_viewport()
        expect(tab.locator("a[data-turn]")).to_have_count(2)
    expect(tab.locator(".answer p")).to_have_text([f"step {n}" for n in range(70)])


def test_a_reader_at_the_end_stays_there_when_many_pages_come_at_once(store, site, tab):
    with store.create_session("/work") as session, session.turn("begin") as turn:
        for n in range(15):
            turn.add_message(say(f"early {n}"))
        go(tab, site, f"/sessions/{session.id}")
        with session.batch():
            for n in range(160):
                turn.add_message(say(f"step {n}"))
        expect(tab.get_by_text("step 159")).to_be_in_viewport()
        session.rename("Now named")
        expect(tab).to_have_title(re.compile("Now named"))


def test_the_outline_opens_when_the_window_widens(store, site, tab):
    tab.set_viewport_size({"width": 400, "height": 900})
    go(tab, site, f"/sessions/{chat(store, 'one')}")
    expect(tab.locator("a[data-turn]")).to_be_hidden()
    tab.set_viewport_size({"width": 1280, "height": 900})
    expect(tab.locator("a[data-turn]")).to_be_visible()


def test_a_refused_change_leads_back_to_its_session(store, site, tab):
    go(tab, site, f"/sessions/{(id := chat(store, 'one'))}")
    tab.get_by_text("Rename", exact=True).click()
    with store.resume(id):
        tab.get_by_label("Title").press("Enter")
        tab.get_by_text("Back to the session").click()
    expect(tab.locator("h1")).to_have_text("one")


def test_the_list_follows_new_changed_and_deleted_sessions(store, site, tab):
    go(tab, site)
    expect(tab.get_by_text("No sessions yet")).to_be_visible()
    first, second = chat(store, "first"), chat(store, "second")
    expect(tab.locator(".title")).to_have_text(["second", "first"])
    expect(tab.get_by_text("No sessions yet")).to_have_count(0)
    with store.resume(first) as session:
        session.rename("renamed")
    expect(tab.locator(".title")).to_have_text(["renamed", "second"])
    store.delete(second)
    expect(tab.locator(".title")).to_have_text(["renamed"])


def test_rename_tag_copy_and_export_in_the_browsers_zone(store, serve, tab):
    one = script("2026-03-02T20:00", cwd="/work/my shop")
    one.ask("hi"), one.say("ho")
    go(tab, serve(store), f"/sessions/{(id := played(store, one))}")
    expect(tab.locator(".turn")).to_contain_text("3 Mar 2026, 01:30")
    for menu, field, text in (("Rename", "Title", "Better"), ("Tag", "A new tag", "kept")):
        tab.get_by_text(menu, exact=True).click()
        tab.get_by_label(field).fill(text)
        with tab.expect_navigation():
            tab.keyboard.press("Enter")
        tab.wait_for_selector("[data-ready]")
    assert (store.get(id).title, store.get(id).tags) == ("Better", ("kept",))
    tab.get_by_text("Copy resume").click()
    expect(tab.locator("#status")).to_have_text("Copied.")
    command = f"cd '/work/my shop' && codex resume {one.ref.external_id}"
    assert tab.evaluate("navigator.clipboard.readText()") == command
    tab.get_by_text("Export", exact=True).click()
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Markdown").click()
    assert download.value.path().read_text().startswith("# Better")


def test_hostile_text_runs_nothing_and_fetches_nothing(store, site, tab, tmp_path):
    own = f"/sessions/{(id := hostile_session(store))}"
    for path in (
        "/",
        "/?q=alert",
        "/usage",
        f"{own}/tree",
        f"{own}?mark=%3Cscript%3E&mark=(&find=a",
    ):
        go(tab, site, path)
        expect(tab.locator("main")).to_contain_text("<script>alert(1)")
    (tmp_path / "page.html").write_text("".join(transfer.export_text(store, id, "html")))
    tab.goto((tmp_path / "page.html").as_uri())
    expect(tab.locator("h1")).to_contain_text("<script>alert(1)")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (400, "dark")])
def test_every_page_passes_axe_and_fits(reader, serve, tab, tmp_path, width, scheme):
    own, site = f"/sessions/{(id := demo.fill(reader))}", serve(reader, tz="UTC")
    (tmp_path / "page.html").write_text("".join(transfer.export_text(reader, id, "html")))
    with open(f"{reader.home}/{reader.sessions()[1].log_path}", "a") as log:
        log.write("{}\n")
    reader.sync()
    tab.set_viewport_size({"width": width, "height": 900})
    tab.emulate_media(color_scheme=scheme)
    pages = "/?agent=codex", "/?q=rounding", "/usage", "/usage/sessions", "/problems", "/none"
    for path in (*pages, f"{own}?at=3&find=cent", f"{own}/tree", f"{own}/outline", None):
        go(tab, site, path) if path else tab.goto((tmp_path / "page.html").as_uri())
        tab.evaluate("document.querySelectorAll('details:not(.menu)').forEach(d => d.open = true)")
        violations = Axe().run(tab).response["violations"]
        assert [(path, v["id"], v["nodes"][0]["html"]) for v in violations] == []
        assert tab.evaluate("document.documentElement.scrollWidth") <= width, path


def test_the_head_follows_a_session_whose_end_is_not_on_the_page(store, site, tab):
    go(tab, site, f"/sessions/{(id := long_session(store))}")
    with store.resume(id) as session:
        session.rename("Renamed meanwhile")
    expect(tab.locator("h1")).to_have_text("Renamed meanwhile")
    assert tab.locator("#flow-later a").count() == 1
