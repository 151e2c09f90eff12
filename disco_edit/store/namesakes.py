"""Guards against an import that shares only its name, or not its scope, with an earlier one."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from disco_edit.core.errors import InputError
from disco_edit.store.store import Plan, Store

_CLAIMS = "claims JOIN versions ON versions.id = fact JOIN writes ON writes.id = write"
_PATHS = f"SELECT claims.id, path, claims.source, scope FROM {_CLAIMS} ORDER BY open, write"
_SCOPES = f"SELECT DISTINCT scope FROM {_CLAIMS} WHERE open AND path = ? ORDER BY scope"


def refuse_namesake(plan: Plan, store: Store, path: Path, documents: Sequence[str]) -> None:
    """A document that is no longer where it was imported from counts as moved."""
    rows, withdrawn = store.query(_PATHS) if plan.withdrawn else [], set(plan.withdrawn)
    last = {(source, scope): uri for _, uri, source, scope in rows if uri}
    losing = {(source, scope) for claim, _, source, scope in rows if claim in withdrawn}
    for uri in sorted(last[document] for document in losing & last.keys()):
        earlier = Path(url2pathname(urlsplit(uri).path))
        if earlier.exists() and not earlier.is_relative_to(path.resolve()):
            name = documents[0].rstrip("/")
            raise InputError(
                f"{path}: would remove passages of {earlier}, which is stored as {name!r} too. To "
                f"keep both, add --source with another name. To replace it, add --source {name!r}."
            )


def warn_of_lost_scope(plan: Plan, store: Store, path: Path) -> None:
    scopes = [scope for [scope] in store.query(_SCOPES, plan.path)]
    if scopes and all(scopes) and plan.changes and not any(c.fact.scope for c in plan.changes):
        warnings.warn(
            f"{path}: was imported for the scope {scopes[0]!r} before. Without --scope, everyone "
            "sees its facts. If that is a mistake, use `undo`.",
            stacklevel=2,
        )
