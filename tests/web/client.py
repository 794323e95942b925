"""Asks a running viewer for pages, and looks into them."""

from html.parser import HTMLParser
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit


class Element:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, attributes, []

    def __getitem__(self, name):
        return self.attributes[name]

    def walk(self):
        for child in self.children:
            if isinstance(child, Element):
                yield child
                yield from child.walk()

    def all(self, name):
        """By a tag, a .class or an #id."""
        return [element for element in self.walk() if element.is_named(name)]

    def is_named(self, name):
        classes = [f".{one}" for one in (self.attributes.get("class") or "").split()]
        return name in (self.tag, f"#{self.attributes.get('id')}", *classes)

    def one(self, name):
        (found,) = self.all(name)
        return found

    def texts(self, name):
        return [element.text for element in self.all(name)]

    @property
    def raw(self):
        return "".join(child if isinstance(child, str) else child.raw for child in self.children)

    @property
    def text(self):
        return " ".join(self.raw.split())


def parsed(html):
    class Parser(HTMLParser):
        def handle_starttag(self, tag, attributes):
            element = Element(tag, dict(attributes))
            path[-1].children.append(element)
            if tag not in ("meta", "link", "img", "input", "br", "hr"):
                path.append(element)

        def handle_endtag(self, tag):
            while len(path) > 1 and tag in [one.tag for one in path] and path.pop().tag != tag:
                pass

        def handle_data(self, data):
            path[-1].children.append(data)

    path = [Element("", {})]
    Parser().feed(html)
    return path[0]


class Client:
    def __init__(self, url):
        self.url, self.host = url, urlsplit(url).netloc
        self.origin, self.token = f"http://{self.host}", url.rpartition("=")[2]
        self.cookie = ""
        self.cookie = self.ask(f"/?token={self.token}").headers["set-cookie"].partition(";")[0]

    def ask(self, path, form=None, **headers):
        connection = HTTPConnection(self.host, timeout=60)
        usual = {"cookie": self.cookie} | ({} if form is None else {"origin": self.origin})
        given = {
            name.replace("_", "-"): value for name, value in (usual | headers).items() if value
        }
        method, body = ("GET", None) if form is None else ("POST", urlencode(form))
        connection.request(method, path.partition("#")[0], body, given)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def page(self, path, status=200, **headers):
        response = self.ask(path, **headers)
        assert response.status == status, response.body
        return parsed(response.body.decode())

    def pages(self, path, more):
        """From one on, following the link with the id `more`."""
        while path:
            yield (page := self.page(path))
            path = next((link["href"] for link in page.one(f"#{more}").all("a")), None)
