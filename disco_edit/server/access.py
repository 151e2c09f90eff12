"""Who may ask, and who may see and change facts. This module imports no web framework."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from ipaddress import ip_address
from urllib.parse import urlsplit

from disco_edit.core.errors import InputError
from disco_edit.core.settings import key_in

ASKING_KEY, ADMIN_KEY = "DISCO_EDIT_API_KEY", "DISCO_EDIT_ADMIN_KEY"


class Level(IntEnum):
    PUBLIC = 0
    ASK = 1
    ADMIN = 2


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


@dataclass(frozen=True)
class Keys:
    asking: str = field(default="", repr=False)
    admin: str = field(default="", repr=False)

    @classmethod
    def for_host(cls, host: str) -> "Keys":
        """The environment's keys, if they suffice for listening on this address."""
        keys = cls(key_in(ASKING_KEY), key_in(ADMIN_KEY))
        if keys.asking and keys.asking == keys.admin:
            raise InputError(f"{ASKING_KEY} and {ADMIN_KEY} are the same. Give each its own.")
        if not (keys.asking or is_loopback(host)):
            raise InputError(
                f"--host {host}: other machines could reach the server, so it needs keys. "
                f"Set {ASKING_KEY}, and {ADMIN_KEY} to manage facts."
            )
        return keys

    def refusal(self, needed: Level, headers: Mapping[str, str]) -> tuple[int, str] | None:
        """The status and the message for a request that may not go on."""
        scheme, _, given = headers.get("authorization", "").partition(" ")

        def holds(key: str) -> bool:
            same = secrets.compare_digest(given.strip().encode(), key.encode())
            return bool(key) and scheme.lower() == "bearer" and same

        if needed == Level.PUBLIC or holds(self.admin):
            return None
        if needed == Level.ADMIN and holds(self.asking):
            return 403, f"This key may only ask. Facts need the key in {ADMIN_KEY}."
        if needed == Level.ADMIN and (self.admin or self.asking):
            return 401, f"Send the server's {ADMIN_KEY} as 'Authorization: Bearer KEY'."
        if holds(self.asking):
            return None
        if self.asking:
            return 401, f"Send the server's {ASKING_KEY} as 'Authorization: Bearer KEY'."
        if not _is_local(headers):
            return 403, "Without a key, the server answers only to localhost and to its own page."
        return None


def _is_local(headers: Mapping[str, str]) -> bool:
    """Another site's page has a foreign Origin, or after DNS rebinding a foreign Host."""
    host = headers.get("host", "")
    own = f"http://{host}"
    fetched_from = headers.get("sec-fetch-site", "none")
    with suppress(ValueError):
        return (
            is_loopback(urlsplit(own).hostname or "")
            and headers.get("origin", own) == own
            and fetched_from in ("none", "same-origin")
        )
    return False
