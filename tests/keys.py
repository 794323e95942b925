"""Made-up secrets. They are put together here, so that no file holds one."""

import base64
import random
import string
import uuid

_random = random.Random(7)


def noise(length, characters=string.ascii_letters + string.digits):
    return "".join(_random.choices(characters, k=length))


def _encoded(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def _pem(edge):
    return f"-----{edge} RSA PRIVATE" + " KEY-----"


GITHUB = "ghp" + "_" + noise(36)
AWS = "AK" + "IA" + noise(16, string.ascii_uppercase + "234567")
PASSWORD = "k7" + noise(12)
PEM_LINES = [noise(64) for _ in range(6)] + [noise(10) + "=="]
PEM = "\n".join([_pem("BEGIN"), *PEM_LINES, _pem("END")])
JWT = ".".join([_encoded('{"alg":"HS256"}'), _encoded('{"sub":"1234567890"}'), noise(43)])

# (kind, what stands before the secret, the secret, what follows it)
SECRETS = [
    ("GitHub token", "", GITHUB, ""),
    ("GitHub token", "", "github" + "_pat_" + noise(22) + "_" + noise(59), ""),
    ("AWS access key", "", AWS, ""),
    ("Anthropic key", "", "sk" + "-ant-api03-" + noise(40) + "_" + noise(52) + "AA", ""),
    ("OpenAI key", "", "sk" + "-proj-" + noise(100), ""),
    ("API key", "", "sk" + "-" + noise(48), ""),
    ("Google key", "", "AI" + "za" + noise(35), ""),
    ("GitLab token", "", "gl" + "pat-" + noise(20), "."),
    ("Slack token", "", "xo" + f"xb-{noise(12, string.digits)}-{noise(24)}", ""),
    ("Stripe key", "", "sk" + "_live_" + noise(24), ""),
    ("Hugging Face token", "", "hf" + "_" + noise(34, string.ascii_letters), ""),
    ("npm token", "", "npm" + "_" + noise(36), ""),
    ("JWT", "", JWT, "."),
    ("private key", "", PEM, ""),
    ("password in a URL", "postgres://app:", PASSWORD, "@db.internal:5432/shop"),
    ("password in a URL", "redis://:", "p@" + noise(9), "@cache"),
    ("password", "DB_PASSWORD=", noise(5) + "&;" + noise(5), ""),
    ("password", 'export PGPASSWORD="', "correct horse " + noise(5, "abcdef"), '"'),
    ("password", "  password: ", PASSWORD, ""),
    ("password", "mysql --password ", PASSWORD, ""),
    ("password", "Server=db;Pwd=", PASSWORD, ";Port=1"),
    ("secret", "aws_secret_access_key = ", noise(20) + "/7+" + noise(17), ""),
    ("secret", "DD_API_KEY=", noise(32, "0123456789abcdef"), ""),
    ("secret", "HEROKU_API_KEY=", str(uuid.UUID(int=_random.getrandbits(128))), ""),
    ("secret", "MAPS_KEY=", "a1B" + noise(30), ""),
    ("secret", '{"clientSecret": "', "4" + noise(30), '"}'),
    ("secret", "https://host/a?access_token=", "4" + noise(30), "&b=1"),
    ("authorization header", "curl -H 'Authorization: Bearer ", noise(40), "'"),
    ("authorization header", '"authorization": "Basic ', _encoded("app:" + PASSWORD), '"'),
    ("secret", 'api_key: str | None = "', "4" + noise(30), '"'),
    ("secret", "**API_KEY**: `", "4" + noise(30), "`"),
    ("password", "**Password:** ", PASSWORD, ""),
    ("password", "<password>", PASSWORD, "</password>"),
    ("password", "- name: DB_PASSWORD\n  value: ", PASSWORD, ""),
    ("secret", '{"name": "API_KEY", "value": "', "4" + noise(30), '"}'),
    ("secret", '<add key="ApiKey" value="', "4" + noise(30), '"/>'),
    ("secret", "ENV API_TOKEN ", "4" + noise(30), ""),
    ("password", "machine host login me password ", PASSWORD, ""),
    ("secret", "APP_KEY=", "base64:" + noise(43) + "=", ""),
    ("secret", '{"auth": "', "a1B" + noise(30), '"}'),
    ("secret", "client-key-data: ", "LS0t" + noise(200), ""),
    ("cookie", "curl -H 'Cookie: ", "a=1; sid=4" + noise(30), "'"),
    ("token in a URL", "https://", "4a" + noise(38, "0123456789abcdef"), "@host/a.git"),
    ("password", 'curl -H "A: b" -u admin:', PASSWORD, " https://host"),
    ("password", "mysql -u root -p", PASSWORD, " shop"),
    ("password", "sshpass -p '", PASSWORD, "' ssh host"),
]


def leaks(secret, text, length=6):
    """The pieces of a secret's random part that a text shows."""
    body = "".join(PEM_LINES) if secret == PEM else secret[-max(len(secret) - 13, 12) :]
    pieces = (body[start : start + length] for start in range(len(body) - length + 1))
    return [piece for piece in pieces if piece in text]


def all_leaks(text):
    """Of the secrets in the fixture `leaky_family`."""
    return [piece for secret in (AWS, GITHUB, JWT, PASSWORD, PEM) for piece in leaks(secret, text)]
