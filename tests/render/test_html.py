"""A transcript as HTML."""

from html.parser import HTMLParser

from tests.support import NASTY, run


def test_message_text_never_becomes_markup_in_html(home, nasty_family):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            seen.update([tag, *dict(attributes)])

        def handle_data(self, data):
            texts.append(data.strip())

    seen, texts = set(), []
    Page().feed(run(home, "export", nasty_family, "--tree", "--format", "html").stdout)
    assert (
        not seen & {"script", "img", "link", "src", "onerror"} and {"details", "nav", "ol"} <= seen
    )
    assert texts.count(NASTY) >= 5 and "from the child" in texts and "$0.2500" in texts
