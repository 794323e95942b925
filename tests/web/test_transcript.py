"""A transcript's pages, and what can be done from them."""

import base64
import json

from namzu_store.demo import picture
from tests.keys import GITHUB
from tests.support import chat, say
from tests.web.histories import long_session, played, script


def blocks(pages):
    return [block["id"] for page in pages for block in page.one("#flow").all("article")]


def test_pages_join_up_in_both_directions_and_part_no_call_from_its_result(store, site):
    own = f"/sessions/{long_session(store)}"
    forwards = list(site.pages(own, "flow-later"))
    backwards = list(site.pages(f"{own}?before=end", "flow-earlier"))[::-1]
    assert len(forwards) > 3 and len(set(blocks(forwards))) == 160
    assert blocks(forwards) == blocks(backwards)
    for page in forwards + backwards:
        assert len(page.all(".tool")) == len(page.all(".result")) == len(page.all(".tool_call"))
        assert page.one("#flow").all("div")[0].is_named(".turn")


def test_a_hit_opens_amid_its_neighbours_and_pages_on_from_there(store, site):
    id = long_session(store)
    link = site.page("/?q=retries").one(".hit")["href"]
    page = site.page(link)
    assert "answer 20" in page.one(".target").text and "mark=retries" in link
    earlier = list(site.pages(link, "flow-earlier"))[:0:-1]
    whole = site.pages(f"/sessions/{id}", "flow-later")
    assert blocks([*earlier, *site.pages(link, "flow-later")]) == blocks(whole)


def test_a_hit_in_a_title_opens_too(store, site):
    with store.resume(chat(store)) as session:
        session.rename("Marmalade")
    assert (
        "Marmalade" in site.page(site.page("/?q=marmalade").one(".hit")["href"]).one(".target").text
    )


def test_find_lists_hits_in_order_and_the_outline_every_prompt(store, site):
    own = f"/sessions/{long_session(store, 90)}"
    chat(store, "question elsewhere")
    found = site.page(f"{own}?find=questi").one("#found")
    assert found.texts("span") == [f"question {n}" for n in range(90)]
    pages = site.pages(f"{own}/outline", "prompts-later")
    assert [text for page in pages for text in page.one("#prompts").texts("span")] == found.texts(
        "span"
    )
    near = site.page(f"{own}/outline?near=1000000").one("#prompts").texts("span")
    assert near == found.texts("span")[70:]


def test_a_turn_shows_its_time_in_the_readers_zone_its_models_and_its_cost(store, serve):
    one = script("2026-03-02T20:00")
    one.ask("hi"), one.say("a")
    one.model = "gpt-4o-mini"
    one.say("b")
    own, site = f"/sessions/{played(store, one)}", serve(store)
    head = site.page(own, cookie=f"{site.cookie}; namzu-tz=Asia/Kolkata").one(".turn").text
    assert "3 Mar 2026, 01:30" in head and "gpt-4o, gpt-4o-mini" in head and "~$0.0" in head
    assert site.page(own, cookie=f"{site.cookie}; namzu-tz=../none").one(".turn")


def test_a_long_text_is_cut_and_can_be_opened_whole(store, site):
    text = "".join(f"line {n}\n" for n in range(200_000))
    with store.create_session("/work") as session, session.turn("go") as turn:
        turn.tool_result(turn.tool_call("Bash", {"command": "seq"}), "ok")
        turn.add_message(say(text))
    answer = site.ask(f"/sessions/{session.id}")
    whole = site.ask(site.page(f"/sessions/{session.id}").one(".cut").one("a")["href"])
    assert len(answer.body) < 40_000 and whole.body.decode() == text
    assert whole.headers["content-type"].startswith("text/plain")


def test_an_image_is_served_from_its_message(store, site):
    data = picture.bar_chart([1, 2])
    source = {"type": "base64", "media_type": "image/png", "data": data}
    with store.create_session("/work") as session:
        session.add_message({"role": "user", "content": [{"type": "image", "source": source}]})
    address = site.page(f"/sessions/{session.id}").one("#flow").one("img")["src"]
    image = site.ask(address)
    assert (image.body, image.headers["content-type"]) == (base64.b64decode(data), "image/png")
    assert site.ask(address[:-1] + "1").status == 404


def test_a_spawn_links_to_its_child_and_the_child_back(store, site):
    with (
        store.create_session("/work", "Top") as session,
        session.turn("go") as turn,
        turn.spawn("Middle") as child,
        child.turn("go on") as inner,
    ):
        (leaf := inner.spawn("Bottom")).close()
    spawn = site.page(f"/sessions/{session.id}").one(".spawn").one("a")
    assert (spawn.text, spawn["href"]) == ("Middle", f"/sessions/{child.id}")
    assert site.page(f"/sessions/{leaf.id}").one(".trail").texts("a") == ["/work", "Top", "Middle"]
    lanes = site.page(f"/sessions/{leaf.id}/tree").one(".lanes").all("li")
    assert [(lane.one("a").text, "aria-current" in lane.attributes) for lane in lanes] == [
        ("Top", False), ("Middle", False), ("Bottom", True),
    ]  # fmt: skip


def test_a_page_is_made_again_only_when_its_session_has_changed(store, site):
    with store.create_session("/work") as session:
        own = f"/sessions/{session.id}"
        for path in (own, f"{own}/tree", "/?all=1"):
            tag = site.ask(path).headers["etag"]
            assert site.ask(path, if_none_match=tag).status == 304
            session.add_message("more")
            assert site.ask(path, if_none_match=tag).status == 200


def test_rename_and_tag(store, site):
    own = f"/sessions/{(id := chat(store))}"
    answer = site.ask(f"{own}/title", {"title": " Größe & <b> ", "back": f"{own}/tree"})
    assert (answer.status, answer.headers["location"]) == (303, f"{own}/tree")
    assert site.ask(f"{own}/tags", {"add": "a", "back": "//x.invalid"}).headers["location"] == own
    site.ask(f"{own}/tags", {"add": "b c"}), site.ask(f"{own}/tags", {"remove": "a"})
    assert (store.get(id).title, store.get(id).tags) == ("Größe & <b>", ("b c",))
    for form in ({"title": "x" * 1001}, {"title": "x" * 70_000}):
        assert site.ask(f"{own}/title", form).status == 400


def test_an_export_has_no_secret(leaky_family, site):
    for kind in ("html", "markdown", "json"):
        answer = site.ask(f"/sessions/{leaky_family}/export?format={kind}&tree=1")
        assert GITHUB.encode() not in answer.body and b"[redacted" in answer.body
        assert answer.headers["content-disposition"].startswith("attachment")
    assert len(json.loads(answer.body)["sessions"]) == 2


def test_a_cold_session_says_how_to_read_it(store, site, tmp_path):
    store.archive.put(id := chat(store), tmp_path / "cold")
    for end in ("", "?at=3", "/tree", "/outline"):
        assert f"namzu-index restore {id}" in site.page(f"/sessions/{id}{end}").text
    assert "1 session in cold storage" in site.page("/?q=hello").text


def test_damage_is_shown_with_what_to_run(reader, serve, home):
    id = chat(reader, "first words")
    log = home / reader.get(id).log_path
    log.write_bytes(log.read_bytes().replace(b'"hi"', b'"ho"'))
    reader.sync()
    site = serve(reader, command="namzu-index --home h")
    assert "1 problem" in site.page("/").one(".warning").text
    for path in ("/problems", f"/sessions/{id}"):
        assert f"namzu-index --home h repair {id}" in site.page(path).texts("code")
    assert "damaged at line" in site.page(f"/sessions/{id}").one(".damage").text


def test_a_bad_address_gets_a_page_that_says_why(store, site):
    own, huge = f"/sessions/{chat(store)}", "9" * 30
    wrong = "/?since=x", "/?after=x", "/?q=a&after=x", "/?status=x", "/?children=x", "/usage?days=3"
    for path in (*wrong, f"{own}?at=x", f"{own}?after=-1", f"{own}?before={huge}"):
        assert site.page(path, 400).one(".failed").text
    for path in ("/sessions/ffffffff", f"{own}?at=999", f"{own}/lines/3/9", "/favicon.ico"):
        assert site.page(path, 404).one(".failed").text
    for path in (
        "/?q=*",
        "/?q=%22",
        "/?q=%00",
        "/?repo=%00",
        f"{own}/lines/{huge}/0",
        f"{own}?before=0",
    ):
        assert site.ask(path).status < 500


def test_a_parents_head_and_row_give_the_cost_of_its_whole_tree(store, site):
    with store.create_session("/work") as session, session.turn("go") as turn:
        turn.add_usage(prompt_tokens=1, cost=1)
        with turn.spawn("help") as child, child.turn("go on") as inner:
            inner.add_usage(prompt_tokens=1, cost=2)
    assert site.page(f"/sessions/{session.id}").one(".facts").texts("dd")[3:5] == ["$1.00", "$3.00"]
    assert site.page("/").one(".family").text == "1 sub-agent · $3.00 in all"


def test_metadata_and_annotations_show_as_text(store, site):
    id = chat(store, metadata={"plan": "<b>pro</b>"})
    *_, answer = store.transcript(id)
    store.annotate(id, "thumbs", "up", message_id=answer.message_id)
    store.annotate(id, "score", 4)
    page = site.page(f"/sessions/{id}")
    assert "plan=<b>pro</b>" in page.one("#head").text and "score=4" in page.one("#head").text
    assert "Annotated: thumbs=up" in page.one("#flow").text
