"""The tables of a memory file, and the steps from each format to the next.

`versions` has every fact, in use or not. A write that has a fact puts a claim on it, in the name of
its source, and a fact is in use while any of its claims is open. `changes` records which claims
each write opened and closed, and whether that moved the fact into use or out of it.
"""

import sqlite3

from disco_edit.core.facts import FIELDS, normalised

FORMAT_VERSION = 4
APPLICATION_ID = int.from_bytes(b"DSCO", "big")

FACT = ", ".join(FIELDS)
LIST = "(SELECT value FROM json_each(?))"

STORE_VERSION = f"""
    INSERT INTO versions ({FACT}, key, revision, vector) VALUES ({"?, " * len(FIELDS)}?, ?, ?)
    ON CONFLICT (id) DO UPDATE SET source = excluded.source, time = excluded.time,
        revision = excluded.revision, vector = excluded.vector
"""
LINKED = """
    WITH RECURSIVE linked(id) AS (
        VALUES (?) UNION
        SELECT other.id FROM linked JOIN versions AS own USING (id)
        JOIN versions AS other ON other.replaced_by = own.id OR other.id = own.replaced_by
        WHERE own.id = ? OR NOT EXISTS (SELECT 1 FROM claims WHERE fact = own.id AND open)
    ) SELECT id FROM linked
"""
"""The versions that replacements connect with one, up to the next that are in use."""

_OPEN_SOURCES = "SELECT source FROM claims WHERE fact = versions.id AND open AND source NOT NULL"
NAME_A_REMAINING_SOURCE = f"""
    UPDATE versions SET source = ({_OPEN_SOURCES} ORDER BY id)
    WHERE id IN (SELECT fact FROM claims WHERE id IN {LIST}) AND source NOT IN ({_OPEN_SOURCES})
        AND EXISTS ({_OPEN_SOURCES})
"""
ERASE = (
    f"DELETE FROM changes WHERE claim IN (SELECT id FROM claims WHERE fact IN {LIST})",
    f"DELETE FROM claims WHERE fact IN {LIST}",
    f"DELETE FROM versions WHERE id IN {LIST}",
)
DELETE_EMPTY_WRITES = """
    DELETE FROM writes WHERE id NOT IN (SELECT write FROM changes)
        AND IFNULL(undoes, 0) NOT IN (SELECT write FROM changes)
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
    "PRAGMA user_version = 3",
)
_FORMAT_3_ROW = """id, prompt, target, subject, aliases, source, time, wordings, outdated, verbatim,
    scope, valid_from, valid_until, key, revision, vector"""
_CLAIMED = "EXISTS (SELECT 1 FROM claims WHERE fact = versions.id AND open)"
_TO_FORMAT_4 = (
    """CREATE TABLE versions (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        prompt TEXT NOT NULL, target TEXT NOT NULL, subject TEXT, aliases TEXT NOT NULL,
        source TEXT, time TEXT, wordings TEXT NOT NULL, outdated TEXT NOT NULL,
        verbatim INTEGER NOT NULL, scope TEXT, valid_from TEXT, valid_until TEXT,
        key TEXT NOT NULL, revision INTEGER NOT NULL, replaced_by INTEGER, vector BLOB NOT NULL
    )""",
    """CREATE TABLE claims (
        id INTEGER PRIMARY KEY, fact INTEGER NOT NULL, source TEXT, write INTEGER,
        open INTEGER NOT NULL
    )""",
    """CREATE TABLE changes (
        write INTEGER NOT NULL, claim INTEGER NOT NULL, opened INTEGER NOT NULL,
        moved INTEGER NOT NULL, PRIMARY KEY (write, claim, opened)
    ) WITHOUT ROWID""",
    "ALTER TABLE writes ADD COLUMN undoes INTEGER",
    "ALTER TABLE writes ADD COLUMN path TEXT",
    "INSERT INTO sqlite_sequence SELECT 'versions', seq FROM sqlite_sequence WHERE name = 'facts'",
    f"""INSERT INTO versions ({_FORMAT_3_ROW}, replaced_by) SELECT {_FORMAT_3_ROW}, NULL FROM facts
        UNION ALL SELECT {_FORMAT_3_ROW}, replaced_by FROM replaced""",
    """INSERT INTO claims SELECT id, id, source, added_in, 1 FROM facts
        UNION ALL SELECT id, id, source, added_in, 0 FROM replaced""",
    """INSERT INTO changes SELECT write, id, 1, 1 FROM claims WHERE write
        UNION ALL SELECT replaced_in, id, 0, 1 FROM replaced""",
    DELETE_EMPTY_WRITES,
    # An earlier release checks the format only when it opens a file, and may still have it open.
    # Without these tables it can neither write, nor serve a scope's facts to everyone.
    "DROP TABLE facts",
    "DROP TABLE replaced",
    "CREATE INDEX keys ON versions (key, scope, valid_from, valid_until)",
    "CREATE INDEX revisions ON versions (revision)",
    "CREATE INDEX replacements ON versions (replaced_by)",
    "CREATE INDEX without_vectors ON versions (id) WHERE vector = x''",
    "CREATE INDEX claimed ON claims (fact, open)",
    f"CREATE VIEW in_use AS SELECT * FROM versions WHERE {_CLAIMED}",
    f"CREATE VIEW retired AS SELECT * FROM versions WHERE NOT {_CLAIMED}",
    "PRAGMA user_version = 4",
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
        for statement in {1: _TO_FORMAT_2, 2: _TO_FORMAT_3, 3: _TO_FORMAT_4}[_version(db)]:
            db.execute(statement)


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])
