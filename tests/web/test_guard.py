"""Who is let in, and what the browser is told."""

import pytest

from namzu_store.web.guard import Tokens
from tests.support import chat
from tests.web.client import parsed
from tests.web.histories import hostile_session


def test_nothing_is_served_without_the_token(store, site):
    id = chat(store, "private words")
    for path in ("/", f"/sessions/{id}", f"/sessions/{id}/export", "/assets/viewer.js", "/none"):
        for tried in (path, f"{path}?token=", f"{path}?token=%FF{site.token}"):
            for cookie in (None, site.cookie[:-1], site.cookie.partition("=")[0] + "=\xe9"):
                answer = site.ask(tried, cookie=cookie)
                assert answer.status == 403 and b"private" not in answer.body


def test_the_token_moves_into_a_cookie_and_the_rest_of_the_address_stays(site):
    answer = site.ask(f"/usage?days=7&token={site.token}", cookie=None)
    assert (answer.status, answer.headers["location"]) == (303, "/usage?days=7")
    assert {"HttpOnly", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))
    for start in ("//", "/%2F", "/%5C"):
        target = site.ask(f"{start}example.invalid?token={site.token}").headers["location"]
        assert target in ("/example.invalid", "/%5Cexample.invalid")


def test_the_token_for_a_browsers_command_line_works_once():
    tokens = Tokens()
    once = tokens.for_once()
    assert [tokens.redeem(t) for t in (once, once, tokens.lasting, tokens.lasting, "")] == [
        True, False, True, True, False,
    ]  # fmt: skip


def test_only_loopback_names_are_answered(site):
    for host in ("example.invalid", "localhost.example.invalid", "127.0.0.1:1@example.invalid"):
        assert site.ask(f"/?token={site.token}", host=host).status == 403
    assert site.ask("/", host="localhost:9000").status == 200  # through a tunnel


@pytest.mark.parametrize("origin", [None, "null", "http://example.invalid", "http://127.0.0.1:1"])
def test_a_form_from_elsewhere_changes_nothing(store, site, origin):
    id = chat(store)
    assert site.ask(f"/sessions/{id}/title", {"title": "x"}, origin=origin).status == 403
    assert site.ask(f"/sessions/{id}/title?title=x").status == 404
    assert store.get(id).title == "hello"


def test_every_answer_has_the_policy_and_no_page_is_cached(store, site):
    id = chat(store)
    for path in ("/", "/none", f"/sessions/{id}/export", f"/sessions/{id}/lines/3/0"):
        headers = site.ask(path).headers
        policy = headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert headers["cache-control"] == "no-store"
        assert headers["x-content-type-options"] == "nosniff"


def test_no_text_of_a_log_becomes_markup_or_a_request(store, site):
    id = hostile_session(store)
    own = f"/sessions/{id}"
    paths = "/", "/?q=alert", "/usage", "/usage/sessions", f"{own}?find=alert", f"{own}/tree"
    for path in (*paths, f"{own}/outline", f"{own}/export", "/?tag=%22%3E%3Cscript%3Ealert"):
        html = site.ask(path).body.decode()
        page = parsed(html)
        assert "script>alert" in page.text and not {"\x1b", "\u202e", "\0"} & set(html)
        assert len(page.all("script")) + len(page.all("style")) == 1 and not page.all("base")
        for element in page.walk():
            assert not [name for name in element.attributes if name.startswith(("on", "style"))]
            assert element.attributes.get("src", "/assets/").startswith("/assets/")
            target = element.attributes.get("href", "#")
            assert target == "https://example.invalid/e.png" or (
                target[0] in "/#" and target[:2] != "//"
            )


def test_a_tenants_viewer_has_nothing_of_others(store, serve):
    own, other = chat(store.for_tenant("a"), "ours"), chat(store.for_tenant("b"), "theirs")
    site = serve(store.for_tenant("a"))
    for path in ("/", "/?q=ours", "/usage", "/usage/sessions"):
        html = site.ask(path).body.decode()
        assert own in html and other not in html and "theirs" not in html
    for end in ("", "/tree", "/outline", "/export", "/lines/3/0"):
        assert site.ask(f"/sessions/{other}{end}").status == 404
    assert site.ask(f"/sessions/{other}/tags", {"add": "x"}).status == 404
