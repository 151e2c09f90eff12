"""Who may ask, and who may see and change facts. This module imports no web framework."""

import os
import re
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

from disco_edit.core.errors import InputError
from disco_edit.core.settings import key_in

ASKING_KEY, ADMIN_KEY = "DISCO_EDIT_API_KEY", "DISCO_EDIT_ADMIN_KEY"
SCOPE_KEYS = "DISCO_EDIT_SCOPE_KEYS"
SCOPE_HEADER = "disco-edit-scope"

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://(?:[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::[0-9]+)?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class Level(IntEnum):
    PUBLIC = 0
    ASK = 1
    METRICS = 2
    """They count the requests of every scope, so a scope's key may not read them."""
    ADMIN = 3


def _scopes_by_key() -> dict[str, str]:
    """An error gives only an entry's number, since any part of a wrong entry may be a key."""
    scopes: dict[str, str] = {}
    entries = filter(str.strip, os.environ.get(SCOPE_KEYS, "").split(","))
    for number, entry in enumerate(entries, start=1):
        scope, _, key = map(str.strip, entry.partition("="))
        if not (scope and key.strip("=") and key.isascii() and key.isprintable()) or " " in key:
            raise InputError(
                f"{SCOPE_KEYS}: entry {number} is not SCOPE=KEY. Separate the entries by commas, "
                "and write each key in printable ASCII without spaces."
            )
        if key in (*scopes, key_in(ASKING_KEY), key_in(ADMIN_KEY)):
            raise InputError(f"{SCOPE_KEYS}: the key of entry {number} is in use. Give it its own.")
        scopes[key] = scope
    return scopes


def _origin(given: str) -> str:
    """As a browser writes it."""
    if not (found := _ORIGIN.fullmatch(given.lower().removesuffix("/"))):
        raise InputError(
            f"--allow_origin {given!r} is not one site. Give its scheme and host, with no path "
            "and no wildcard, such as https://app.example.com or http://localhost:3000."
        )
    return found[0].removesuffix(_DEFAULT_PORTS.get(found[1], ""))


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


@dataclass(frozen=True)
class Keys:
    asking: str = field(default="", repr=False)
    admin: str = field(default="", repr=False)
    scopes: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The scope of each key that asks within one."""
    origins: tuple[str, ...] = ()
    """The other sites whose pages may ask. They need a key wherever any client does."""

    @classmethod
    def for_host(cls, host: str, origins: Iterable[str] = ()) -> "Keys":
        """The environment's keys, if they suffice for listening on this address."""
        sites = tuple(map(_origin, origins))
        keys = cls(key_in(ASKING_KEY), key_in(ADMIN_KEY), _scopes_by_key(), sites)
        if keys.asking and keys.asking == keys.admin:
            raise InputError(f"{ASKING_KEY} and {ADMIN_KEY} are the same. Give each its own.")
        if not (keys.asking or keys.scopes or is_loopback(host)):
            raise InputError(
                f"--host {host}: other machines could reach the server, so it needs keys. "
                f"Set {ASKING_KEY} or {SCOPE_KEYS}, and {ADMIN_KEY} to manage facts."
            )
        return keys

    def refusal(self, needed: Level, headers: Mapping[str, str]) -> tuple[int, str] | None:
        """The status and the message for a request that may not go on."""
        if needed == Level.PUBLIC or _holds(headers, self.admin):
            return None
        own, for_asking = self._own_scope(headers), bool(self.asking or self.scopes)
        may_ask, has_keys = own or _holds(headers, self.asking), for_asking or self.admin
        if needed == Level.ADMIN and may_ask:
            return 403, f"This key may only ask. Facts need the key in {ADMIN_KEY}."
        if needed == Level.METRICS and own:
            return 403, f"This key may only ask. Metrics need {ASKING_KEY} or {ADMIN_KEY}."
        if needed == Level.ADMIN and has_keys:
            return 401, f"Send the server's {ADMIN_KEY} as 'Authorization: Bearer KEY'."
        if for_asking and not may_ask:
            return 401, f"Send the server's {ASKING_KEY} as 'Authorization: Bearer KEY'."
        is_permitted = needed == Level.ASK and headers.get("origin") in self.origins
        if not (may_ask or (_is_to_loopback(headers) and (is_permitted or _is_own(headers)))):
            return 403, "Without a key, the server answers only to localhost and to its own page."
        if (has_keys or not _is_own(headers)) and _named_scope(headers) not in (None, own):
            return 403, f"A request's scope comes from its key. Only {ADMIN_KEY} may name one."
        return None

    def scope(self, headers: Mapping[str, str]) -> str | None:
        """The scope of a request. Only whoever may see all facts can name one."""
        is_operator = _holds(headers, self.admin) or not (self.admin or self.asking or self.scopes)
        return _named_scope(headers) if is_operator else self._own_scope(headers)

    def _own_scope(self, headers: Mapping[str, str]) -> str | None:
        return next((scope for key, scope in self.scopes.items() if _holds(headers, key)), None)


def _holds(headers: Mapping[str, str], key: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    same = secrets.compare_digest(given.strip().encode(), key.encode())
    return bool(key) and scheme.lower() == "bearer" and same


def _named_scope(headers: Mapping[str, str]) -> str | None:
    return unquote(headers.get(SCOPE_HEADER, "")).strip() or None


def _is_to_loopback(headers: Mapping[str, str]) -> bool:
    """After DNS rebinding, another site's page has a foreign Host."""
    with suppress(ValueError):
        return is_loopback(urlsplit(f"http://{headers.get('host', '')}").hostname or "")
    return False


def _is_own(headers: Mapping[str, str]) -> bool:
    """Whether the request comes from the server's own page, or from no page."""
    own, fetched_from = f"http://{headers.get('host', '')}", headers.get("sec-fetch-site", "none")
    return headers.get("origin", own) == own and fetched_from in ("none", "same-origin")
