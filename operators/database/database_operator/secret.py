"""What a Database's Secret holds."""

import re
import secrets
from base64 import b64decode, b64encode
from urllib.parse import quote

from database_operator.context import Ctx
from finalizers import Body, Resource

SECRETS = Resource("v1", "Secret")
PASSWORD_BYTES = 24

SUPPLIED = "database.example.com/supplied-password"
"""On the Secret: its password came with an import, and so need not look like a generated one."""


def new_password() -> str:
    return secrets.token_hex(PASSWORD_BYTES)


def is_generated(password: str) -> bool:
    return bool(re.fullmatch(f"[0-9a-f]{{{2 * PASSWORD_BYTES}}}", password))


def stored_password(secret: Body) -> str:
    """Empty if it is missing or malformed."""
    password = text_of(secret, "password")
    return password if is_generated(password) or annotation(secret, SUPPLIED) else ""


def text_of(secret: Body, key: str) -> str:
    """Empty if the key is missing, or holds bytes that PostgreSQL would not take as text."""
    try:
        text = b64decode(secret.get("data", {}).get(key, "")).decode()
    except UnicodeDecodeError:
        return ""
    return "" if "\0" in text else text


def annotation(secret: Body, key: str) -> str:
    return str(secret.get("metadata", {}).get("annotations", {}).get(key, ""))


def encoded(text: str) -> str:
    return b64encode(text.encode()).decode()


def data_for(ctx: Ctx, password: str) -> dict[str, str]:
    name, server = ctx.object.spec.name, ctx.backend
    # A URI cannot carry a certificate, so it asks for encryption and leaves verifying to ca.crt.
    mode = "disable" if server.spec.ssl_mode == "disable" else "require"
    login = f"{name}:{quote(password, safe='')}"
    values = {
        "type": "postgresql",
        "host": server.spec.host,
        "port": str(server.spec.port),
        "database": name,
        "username": name,
        "password": password,
        "uri": f"postgresql://{login}@{server.address}/{name}?sslmode={mode}",
        "ca.crt": server.spec.ca_bundle,
    }
    return {key: encoded(value) for key, value in values.items() if value}
