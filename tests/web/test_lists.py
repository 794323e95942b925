"""The list of sessions, and search."""

from tests.support import chat
from tests.web.histories import played, script


def titles(page):
    return page.texts(".title")


def test_an_empty_home_says_how_to_fill_it(site):
    assert "namzu-index import" in site.page("/").texts("code")
    assert "Nothing was used" in site.page("/usage").text


def test_the_list_and_a_search_page_through_everything(store, site):
    for n in range(70):
        chat(store, f"topic {n}")
    for path, more in (("/", "rows-later"), ("/?q=topi", "hits-later")):
        found = [title for page in site.pages(path, more) for title in titles(page)]
        assert sorted(found) == sorted(f"topic {n}" for n in range(70))


def test_filters_narrow_the_list_and_a_search_and_can_be_taken_off(store, serve):
    for agent, at in (("codex", "2026-03-02T10:00"), ("gemini", "2026-03-02T20:00")):
        one = script(at, agent)
        one.ask(f"work of {agent}"), one.read(f"{agent}.py", "")
        one.run("make", "", failed=agent == "gemini")
        played(store, one)
    site = serve(store, tz="Asia/Tokyo")
    for query in ("agent=gemini", "file=gemini.py", "since=2026-03-03", "failed_tool=Bash"):
        for start in ("/?tag=&", "/?q=work&"):
            page = site.page(start + query)
            assert titles(page) == ["work of gemini"]
            assert len(titles(site.page(page.one(".chip")["href"]))) == 2
    assert "No sessions match" in site.page("/?agent=pi").text


def test_empty_sessions_are_left_out_until_they_are_asked_for(store, site):
    chat(store), store.create_session("/work").close()
    page = site.page("/")
    (link,) = [link for link in page.all("a") if link.text == "Show them"]
    assert titles(page) == ["hello"] and len(titles(site.page(link["href"]))) == 2
