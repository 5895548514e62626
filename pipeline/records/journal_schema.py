"""The journal's tables, the statements that depend on them, and the migration from format 1."""

import sqlite3
from contextlib import suppress

from pipeline.records.stored_reply import copy_entry

FORMAT = 2
NAME = "journal.sqlite"
APPLICATION_ID = 0x53544D4C  # "STML"

_REPLIES = "CREATE TABLE replies (key BLOB, generation INT, max_tokens INT, reply BLOB)"
_INDEX = "CREATE INDEX replies_by_key ON replies (key)"
# As bytes in any format, since damaged text can't be fetched.
_COLUMNS = "CAST(generation AS INT), CAST(max_tokens AS INT), CAST(reply AS BLOB)"
ENTRY = f"CAST(key AS BLOB), {_COLUMNS}"
# With the key that was asked for, so that the checksum also notices a damaged index.
FIND = f"SELECT ?1, {_COLUMNS} FROM replies WHERE key = ?1 ORDER BY rowid"
ADD = "INSERT INTO replies VALUES (?, ?, ?, ?)"
SCHEMA = f"""
BEGIN;
{_REPLIES};
{_INDEX};
CREATE TABLE media (path BLOB PRIMARY KEY, stamp TEXT, digest TEXT) WITHOUT ROWID;
CREATE TABLE files (name TEXT PRIMARY KEY, stamp TEXT);
CREATE TABLE state (generation INT, fresh_unfinished INT);
INSERT INTO state VALUES (0, 0);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def format_of(database: sqlite3.Connection) -> int:
    """Return the format of an open journal, which is 0 for an empty file."""
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def migrate(database: sqlite3.Connection) -> None:
    """Rewrite format 1 as format 2, in one transaction: after a kill it is still format 1."""
    database.execute("PRAGMA secure_delete = OFF")  # or the old table is written again, as zeros
    database.execute("BEGIN")
    with database:
        database.execute("ALTER TABLE replies RENAME TO old")
        database.execute(_REPLIES)
        old = database.execute(f"SELECT {ENTRY} FROM old ORDER BY rowid")
        # A damaged entry stays one, so that no older reply takes its place.
        database.executemany(ADD, (copy_entry(e, 1, e[1]) or (*e[:3], b"") for e in old))
        database.execute("DROP TABLE old")
        database.execute(_INDEX)
        database.execute("PRAGMA user_version = 2")
    with suppress(sqlite3.OperationalError):  # no room for it: new replies fill the free pages
        database.executescript("PRAGMA wal_checkpoint; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
