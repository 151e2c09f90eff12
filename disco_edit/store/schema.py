"""The tables of a memory file, and the steps from each format to the next."""

import sqlite3

from disco_edit.core.facts import FIELDS, normalised

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"DSCO", "big")

FACT = ", ".join(FIELDS)
WRITTEN = f"{FACT}, key, revision, vector, added_in"
"""The columns that storing a fact fills. The others have their defaults."""

ROW = f"{WRITTEN}, scope, valid_from, valid_until"
"""The columns that a fact keeps when it is replaced, so that `undo` can restore it."""

KEEP_REPLACED = f"""
    INSERT INTO replaced (replaced_by, replaced_in, {ROW})
    SELECT ?, ?, {ROW} FROM facts WHERE id = ?
"""
EARLIER_VERSIONS = """replaced WHERE replaced_by IN (
    WITH RECURSIVE history(id) AS (
        VALUES (?) UNION SELECT replaced.id FROM replaced JOIN history ON replaced_by = history.id
    ) SELECT id FROM history
)"""
DELETE_EMPTY_WRITES = """
    DELETE FROM writes WHERE id NOT IN (
        SELECT added_in FROM facts WHERE added_in UNION SELECT added_in FROM replaced WHERE added_in
        UNION SELECT replaced_in FROM replaced
    )
"""

_FORMAT_1 = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    """CREATE TABLE state (
        encoder TEXT NOT NULL, model TEXT, edition TEXT NOT NULL, revision INTEGER NOT NULL
    )""",
    """CREATE TABLE facts (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        key TEXT NOT NULL UNIQUE,
        prompt TEXT NOT NULL, target TEXT NOT NULL, subject TEXT,
        revision INTEGER NOT NULL UNIQUE,
        vector BLOB NOT NULL
    )""",
    "PRAGMA user_version = 1",
)
_TO_FORMAT_2 = (
    "ALTER TABLE facts ADD COLUMN aliases TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE facts ADD COLUMN source TEXT",
    "ALTER TABLE facts ADD COLUMN time TEXT",
    "ALTER TABLE facts ADD COLUMN added_in INTEGER",
    "CREATE INDEX additions ON facts (added_in)",
    """CREATE TABLE writes (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT NOT NULL, source TEXT
    )""",
    # Format 1 has one vector of the prompt. Format 2 has one of each passage, with the target.
    "UPDATE facts SET vector = x''",
    "CREATE INDEX without_vectors ON facts (id) WHERE vector = x''",
    """CREATE TABLE replaced (
        replaced_by INTEGER NOT NULL, replaced_in INTEGER NOT NULL,
        prompt TEXT NOT NULL, target TEXT NOT NULL, subject TEXT,
        id INTEGER PRIMARY KEY,
        aliases TEXT NOT NULL, source TEXT, time TEXT,
        key TEXT NOT NULL, revision INTEGER NOT NULL, vector BLOB NOT NULL, added_in INTEGER
    )""",
    "CREATE INDEX replacements ON replaced (replaced_by)",
    "PRAGMA user_version = 2",
)
_NEW_IN_FORMAT_3 = (
    "wordings TEXT NOT NULL DEFAULT ''",
    "outdated TEXT NOT NULL DEFAULT '[]'",
    "verbatim INTEGER NOT NULL DEFAULT 0",
    "scope TEXT",
    "valid_from TEXT",
    "valid_until TEXT",
)
_TO_FORMAT_3 = (
    *(f"ALTER TABLE facts ADD COLUMN {column}" for column in _NEW_IN_FORMAT_3),
    *(f"ALTER TABLE replaced ADD COLUMN {column}" for column in _NEW_IN_FORMAT_3),
    # Format 3 embeds other passages, and its keys keep the letter case of short flags.
    "UPDATE facts SET vector = x'', key = normalised(prompt), wordings = '[]'",
    "UPDATE replaced SET vector = x'', key = normalised(prompt), wordings = '[]'",
    # An earlier release checks the format only when it opens a file, and may still have it open.
    """CREATE TRIGGER refuse_earlier_releases BEFORE INSERT ON facts WHEN NEW.wordings = '' BEGIN
        SELECT RAISE(ABORT, 'a newer release has changed its format, so upgrade this program');
    END""",
    "PRAGMA user_version = 3",
)


def create(db: sqlite3.Connection) -> None:
    for statement in _FORMAT_1:
        db.execute(statement)
    migrate(db)


def is_earlier(db: sqlite3.Connection) -> bool:
    """Whether a memory has an earlier format. A file that has no tables yet has none."""
    return 0 < _version(db) < FORMAT_VERSION


def migrate(db: sqlite3.Connection) -> None:
    """Bring a memory to the current format, inside the caller's transaction."""
    while is_earlier(db):
        db.create_function("normalised", 1, normalised)
        for statement in {1: _TO_FORMAT_2, 2: _TO_FORMAT_3}[_version(db)]:
            db.execute(statement)


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])
