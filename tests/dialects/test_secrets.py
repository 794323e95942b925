"""Finding and masking secrets."""

import base64
import hashlib
import json
import random
import uuid
from collections import Counter

import pytest

from namzu_store import KeyDecision, Summary
from namzu_store.dialects import secrets
from namzu_store.dialects.masking import masked
from namzu_store.dialects.text import one_line
from tests.keys import AWS, GITHUB, PASSWORD, PEM, PEM_LINES, SECRETS, leaks, noise

each_secret = pytest.mark.parametrize(
    "kind, before, secret, after", SECRETS, ids=[f"{n} {s[0]}" for n, s in enumerate(SECRETS)]
)
DIGEST = hashlib.sha256(b"a").hexdigest()


@each_secret
def test_a_finding_has_the_kind_and_exact_span(kind, before, secret, after):
    text = f"İ 日本語\n{before}{secret}{after}\nmore"
    assert [(f.kind, text[f.start : f.end]) for f in secrets.find(text)] == [(kind, secret)]
    assert secrets.find(masked(text)) == []


@each_secret
def test_json_in_json_is_masked_and_stays_json(kind, before, secret, after):
    text = f"a\n{before}{secret}{after}\n\tb"
    clean = text.replace(secret, f"[redacted {kind}]")
    for _ in range(3):
        text, clean = json.dumps({"command": text}), json.dumps({"command": clean})
        assert masked(text) == clean


@each_secret
def test_no_part_shows_wherever_a_title_cuts_through(kind, before, secret, after):
    text = f"Use {before}{secret}{after} for it"
    for length in range(5, len(text)):
        assert leaks(secret, masked(one_line(text, length))) == []
    for spaces in range(200, 320):
        assert leaks(secret, masked(one_line("a" + " " * spaces + text, 80))) == []


@each_secret
def test_no_part_shows_wherever_a_colour_code_stands(kind, before, secret, after):
    text = f"{before}{secret}{after}"
    for place in range(min(len(text), 60)):
        coloured = f"\x1b[01;31m\x1b[K{text[:place]}\x1b[m\x1b[K{text[place:]}"
        assert leaks(secret, masked(coloured)) == []
        assert leaks(secret, json.loads(masked(json.dumps(coloured)))) == []


def test_a_value_is_known_by_the_name_beside_it():
    settings = [{"name": "DB_PASSWORD", "value": PASSWORD}, {"name": "HOST", "value": PASSWORD}]
    assert [setting["value"] for setting in masked(settings)] == ["[redacted password]", PASSWORD]


@pytest.mark.parametrize(
    "before", ["\x1b[32m", "-", "${T:-", "_", "q=%20", "\\u003d", "令牌", "\\n-"]
)
def test_what_may_stand_right_before_a_key(before):
    assert masked(before + GITHUB) == before + "[redacted GitHub token]"


@pytest.mark.parametrize(
    "password", ["!x7Qp2vLm", "$tr0ngPw9", "Xy(7bn]q2", "%2Fq8z1Lw", "20261225"]
)
def test_a_password_may_have_any_punctuation(password):
    for text in (f"DB_PASSWORD={password}", f"password: '{password}'", f"ftp://me:{password}@host"):
        assert masked(text).count("[redacted password") == 1 and password not in masked(text)


def test_a_private_key_with_line_numbers_or_without_its_end():
    numbered = [f"{number:6}→{line}" for number, line in enumerate(PEM.split("\n"))]
    for text in ("\n".join(numbered), "\n".join(numbered[:4]), PEM.replace("\n", "\r\n")):
        assert leaks(PEM, masked(text)) == [] and masked(f"{text}\nDone.").endswith("]\nDone.")
    assert masked(PEM_LINES[0]) == PEM_LINES[0]


@pytest.mark.parametrize(
    "text",
    [
        f"commit {DIGEST[:40]} sha256:{DIGEST} {uuid.UUID(DIGEST[:32])}",
        f'CACHE_KEY={DIGEST} {{"token": "{uuid.UUID(DIGEST[:32])}", "key": "{DIGEST}"}}',
        f"toolu_01{noise(22)} msg_{noise(24)} nextPageToken={noise(40)} PUBLIC_KEY={noise(40)}",
        "OPENAI_API_KEY=sk-your-key-here API_KEY=<key> TOKEN=$GITHUB_TOKEN SECRET=${SECRET}",
        "ghp_" + "x" * 36 + " AKIA" + "IOSFODNN7EXAMPLE sk-ant-api03-… sk-ant-...",
        "PASSWORD=changeme DB_PASSWORD=******** PWD=/home/me/shop2 password: string",
        "postgres://user:password@host postgres://postgres:postgres@db http://localhost:8080/a@b",
        "redis://:${REDIS_PASSWORD}@cache ssh://git@github.com:22/a http://localhost:80…",
        'api_key = os.environ["KEY2"]; token = next_token; secret = load_v2(path)',
        "private_key: Ed25519PrivateKey, password=self.password2, max_tokens=100000",
        "Authorization: Bearer $TOKEN, Bearer YOUR_ACCESS_TOKEN, bearer authentication",
        '{"password": "Enter your password", "tokens": 12345678, "secret": null}',
        "task-management-system-for-small-teams sk-learn-compatible-estimators-2024",
        f'if pem.startswith("{PEM.splitlines()[0]}"): return "{PEM.splitlines()[-1]}"',
        "hf_hub_download npm_config_registry the password is required, a token expires",
        "curl -u user:password host; curl -u me:$TOKEN host; docker run -u 1000:100000 image",
        "mysql -u root -p shop\nmkdir -pv1234567; docker run --name mysql -p3306:3306 image",
        f"Cookie: theme=dark; lang=en auth: required Map<Id, Token>{DIGEST} ssh://administratorsgroup@a",
        "- name: DB_PASSWORD\n  valueFrom: vault2024; password: str = field2(default=None)",
    ],
    ids=lambda text: text[:12],
)
def test_hashes_ids_code_and_placeholders_are_no_secrets(text):
    assert masked(text) == text and masked(json.dumps(text)) == json.dumps(text)


def test_images_and_encrypted_blocks_are_no_secrets():
    data = random.Random(1).randbytes(1 << 20)
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        assert secrets.find(encode(data).decode()) == []


@pytest.mark.parametrize(
    "unit", ["eyJ", "-sk-", "password=$(", "token:a", "://a:b", PEM[:32], "cookie=", "\x1b[m"]
)
def test_a_long_run_of_beginnings_is_not_read_over_and_over(unit):
    """Read again from each of them, it would not end within the suite's patience."""
    text = unit * (400_000 // len(unit)) + " " + AWS
    assert secrets.find(text)[-1] == ("AWS access key", len(text) - len(AWS), len(text))


def test_a_value_is_masked_throughout_and_the_original_is_kept():
    other = GITHUB[:-3] + "abc"
    value = {"a": [1, None, {"password": PASSWORD, "note": PASSWORD}], GITHUB: 1, other: 2}
    before, kinds = json.dumps(value), Counter()
    assert masked(value, kinds) == {
        "a": [1, None, {"password": "[redacted password]", "note": PASSWORD}],
        "[redacted GitHub token]": 1,
        "[redacted GitHub token] 2": 2,
    }
    assert kinds == {"password": 1, "GitHub token": 2} and json.dumps(value) == before
    summary = Summary("id", "failed", "text", "at", key_decisions=(KeyDecision("at", AWS),))
    assert masked(summary).key_decisions == (KeyDecision("at", "[redacted AWS access key]"),)


def test_nesting_is_no_limit():
    value = AWS
    for _ in range(5000):
        value = [value]
    kinds = Counter()
    masked(value, kinds)
    assert kinds == {"AWS access key": 1}
