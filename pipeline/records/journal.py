"""The journal: replies by the hash of their request. Holding it open locks the run folder."""

import errno
import fcntl
import json
import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pipeline.errors import RunError
from pipeline.records.journal_lock import held, is_held_here, is_locked, lacks_locks
from pipeline.records.journal_schema import (
    ADD,
    APPLICATION_ID,
    ENTRY,
    FIND,
    FORMAT,
    NAME,
    SCHEMA,
    format_of,
    migrate,
)
from pipeline.records.reply import Reply
from pipeline.records.stored import check_format
from pipeline.records.stored_reply import Entry, copy_entry, read_entry, write_entry

__all__ = ["FORMAT", "NAME", "Journal", "ReadOnlyJournal", "is_locked"]

_CHECKED_BYTES = 256 * 2**20  # in a larger journal, damage is found when it is read

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().decode

log = logging.getLogger("stepmill")


class Journal:
    """The SQLite file of replies, which are only ever added, and survive a kill after `commit`."""

    def __init__(self, folder: Path) -> None:
        self._begin(folder)
        try:
            self._db = sqlite3.connect(
                self.path, timeout=0.2, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self.explain(error) from None
        try:
            self._open()
        except BaseException as error:
            self._db.close()
            raise self.explain(error) if isinstance(error, sqlite3.Error) else error from None
        held[self] = folder.resolve()

    def _begin(self, folder: Path) -> None:
        self.path = folder / NAME
        self.added = 0  # replies, since it was opened
        self._earlier: sqlite3.Connection | None = None
        self._sources: list[tuple[sqlite3.Connection, int]] = []  # with formats; the older first
        self._reading = ExitStack()
        self._unsaved: dict[tuple[bytes, int], Reply] = {}
        self._has_warned = False

    def _open(self) -> None:
        # The lock is the kernel's, so it dies with the process. In this mode the write-ahead
        # log needs no shared memory, which network file systems lack.
        self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
        check_format(self.path, format_of(self._db), FORMAT, RunError)
        new = not self._one("PRAGMA schema_version")
        if not new and self._one("PRAGMA application_id") != APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        if self.path.stat().st_size < _CHECKED_BYTES and self._one("PRAGMA quick_check(1)") != "ok":
            raise sqlite3.DatabaseError("it fails SQLite's integrity check")
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        self._db.execute("PRAGMA cache_size = -12000")  # KB
        if new:
            self._db.executescript(SCHEMA)
        if format_of(self._db) == 1:
            log.info("Converting %s to format %d, which is done once.", self.path, FORMAT)
            migrate(self._db)
        self._sources.append((self._db, FORMAT))
        # Version 0.1.0 wrote no such table.
        self._db.execute("CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT)")
        self._read_state()

    def _read_state(self) -> None:
        self._generation = self._one("SELECT generation FROM state")
        self.fresh_rows: int = self._one("SELECT fresh_unfinished FROM state")  # 0: none unfinished
        self._oldest = self._generation if self.fresh_rows else 0

    @property
    def generation(self) -> int:
        """A number that grows with each `--fresh` run."""
        return int(self._generation)

    def _one(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

    def explain(self, error: sqlite3.Error) -> RunError:
        """Return the error to show for one of SQLite's, with its remedy."""
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR) and lacks_locks(self.path.parent):
            return RunError(
                f"{self.path.parent} is on a file system without locks, which the journal needs. "
                "Use a --save_dir on a local disk, or mount this one with locks (on Lustre, with "
                "the flock option; on NFS, with its lock service running)."
            )
        if code == sqlite3.SQLITE_BUSY:
            return RunError(
                f"{self.path.parent} is in use by another run. "
                "Wait for that run, or use another --save_dir."
            )
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return RunError(
                f"{self.path} is damaged ({error}) and was not overwritten. Restore a copy, rescue "
                "its replies with the .recover command of sqlite3, or move it away to start again."
            )
        return RunError(
            f"can't write in {self.path.parent}: {error}. Check that the disk has space and "
            "that the folder is writable."
        )

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turn SQLite's errors inside the block into those of `explain`."""
        try:
            yield
        except sqlite3.Error as error:
            raise self.explain(error) from None

    def start_fresh(self, rows: int) -> None:
        """Ignore the replies so far until `end_fresh`, unless a fresh run is unfinished."""
        # The time, so that the generations of shards and of their merged folder can be compared.
        newer = max(self._generation + 1, time.time_ns() // 10**6)
        generation = self._generation if self.fresh_rows else newer
        self._set_state(generation, max(self.fresh_rows, rows, 1))

    def end_fresh(self) -> None:
        """Let older replies answer again where there is no newer one."""
        self._set_state(self._generation, 0)

    def _set_state(self, generation: int, fresh_rows: int) -> None:
        self._write("UPDATE state SET generation = ?, fresh_unfinished = ?", generation, fresh_rows)
        self._db.commit()
        self._read_state()

    def read_note(self, name: str) -> Any:
        """Return the JSON value that a run stored under this name, or None."""
        try:
            return next((_decode(text) for found, text in self._notes() if found == name), None)
        except (ValueError, TypeError):
            raise sqlite3.DatabaseError(f'its note "{name}" can\'t be read') from None

    def has_notes(self) -> bool:
        """Whether any run has stored a note."""
        return bool(self._notes())

    def _notes(self) -> list[tuple[str, str]]:
        query, exists = "SELECT * FROM notes", "SELECT 1 FROM sqlite_master WHERE name = 'notes'"
        databases = [db for db in (self._db, self._earlier) if db and db.execute(exists).fetchone()]
        return [note for database in databases for note in database.execute(query)]

    def write_notes(self, notes: dict[str, Any]) -> None:
        """Store JSON values by name, for later runs."""
        for name, value in notes.items():
            self._write("REPLACE INTO notes VALUES (?, ?)", name, _encode(value))
        self._db.commit()

    def also_read(self, folder: Path) -> None:
        """Find the replies in that folder's journal too. Many shards may, and no run writes it."""
        self._earlier = self._connect_read_only(folder)
        if self._earlier:
            self._sources.insert(0, (self._earlier, format_of(self._earlier)))
            generation, fresh_rows = self._earlier.execute("SELECT * FROM state").fetchone()
            if generation > self._generation:
                self._set_state(generation, max(self.fresh_rows, fresh_rows))

    def _connect_read_only(self, folder: Path) -> sqlite3.Connection | None:
        if not (path := folder / NAME).exists():
            return None
        try:
            if is_held_here(folder):
                raise BlockingIOError(errno.EAGAIN, "locked")
            file = self._reading.enter_context(path.open("rb"))
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            raise RunError(
                f"{folder} is in use by another run. Wait for that run."
                if error.errno == errno.EAGAIN
                else f"{path}: {error.strerror}."
            ) from None
        # A killed run's last replies are in the write-ahead log, which `immutable` ignores.
        mode = "mode=ro&vfs=unix-none" if Path(f"{path}-wal").exists() else "immutable=1"
        uri = f"{path.absolute().as_uri()}?{mode}"
        try:
            earlier = sqlite3.connect(uri, uri=True, check_same_thread=False)
            self._reading.callback(earlier.close)
            earlier.execute("PRAGMA locking_mode = EXCLUSIVE")  # no shared memory, as in `_open`
            check_format(path, format_of(earlier), FORMAT, RunError)
            earlier.execute("SELECT 1 FROM replies, state LIMIT 0")
        except sqlite3.Error as error:
            raise RunError(
                f"{path} can't be read ({error}). Restore it, or move it away."
            ) from None
        return earlier

    def absorb(self, shards: Sequence["Journal"]) -> None:
        """Add the replies of finished shards, and take over how far their fresh run has come."""
        before, generations = self._generation, [shard._generation for shard in shards]
        latest, fresh_rows = max(before, *generations), self.fresh_rows
        if min(generations) > before or (fresh_rows and min(generations) == before):
            # All shards took part in the fresh run, so it has ended if it has in each.
            unfinished = any(shard.fresh_rows for shard in shards)
            fresh_rows = unfinished * max(fresh_rows, *(shard.fresh_rows for shard in shards))
        for shard in shards:
            self._db.execute("BEGIN")
            with self._db:
                self._db.executemany(
                    "INSERT INTO replies SELECT ?1, ?2, ?3, ?4 WHERE NOT EXISTS "
                    "(SELECT 1 FROM replies "
                    "WHERE key = ?1 AND generation >= ?2 AND max_tokens = ?3 AND reply = ?4)",
                    shard._copies(before, latest),
                )
                self._db.executemany("REPLACE INTO notes VALUES (?, ?)", shard._notes())
                media = shard._db.execute("SELECT * FROM media")
                self._db.executemany("REPLACE INTO media VALUES (?, ?, ?)", media)
            shard._db.execute("PRAGMA shrink_memory")  # thousands stay open, for their locks
        self._set_state(latest, fresh_rows)

    def _copies(self, before: int, latest: int) -> Iterator[Entry]:
        """Yield the sound entries. Shards began a fresh run at other times, but here it is one."""
        format = format_of(self._db)
        for entry in self._db.execute(f"SELECT {ENTRY} FROM replies ORDER BY rowid"):
            if copy := copy_entry(entry, format, latest if (entry[1] or 0) > before else entry[1]):
                yield copy

    def find(self, key: bytes, max_tokens: int) -> Reply | None:
        """Return a reply that was asked with this limit, or that ended by itself within it."""
        if unsaved := self._unsaved.get((key, max_tokens)):
            return unsaved
        found = self._entries(key)
        if len(found) > 1:
            found.reverse()  # the newest first
            found.sort(key=lambda entry: (-entry[0], entry[1] != max_tokens))
        for generation, asked, reply in found:
            if generation < self._oldest:
                break
            fits = asked < max_tokens or 0 < reply.completion_tokens <= max_tokens
            if asked == max_tokens or (fits and not reply.truncated):
                return reply
        return None

    def _entries(self, key: bytes) -> list[tuple[int, int, Reply]]:
        """Return the generation, the limit and the reply of each entry, the oldest first.

        A damaged entry hides the earlier ones too, since it may have replaced them.
        """
        found, is_damaged = list[tuple[int, int, Reply]](), False
        for database, format in self._sources:
            for entry in database.execute(FIND, [key]):
                if reply := read_entry(entry, format):
                    found.append((entry[1], entry[2], reply))
                else:
                    found, is_damaged = [], True
        if is_damaged and not found and not self._has_warned:
            self._has_warned = True
            log.warning("%s has a damaged reply. Each such reply is asked for again.", self.path)
        return found

    def add(self, key: bytes, max_tokens: int, reply: Reply) -> None:
        """Store a reply at the next `commit`. `find` has it at once."""
        self._unsaved[key, max_tokens] = reply
        self.added += 1

    def find_media(self, path: bytes) -> tuple[str, str] | None:
        """Return the stamp and the digest that a file had when it was last read."""
        query = "SELECT stamp, digest FROM media WHERE path = ?"
        found: tuple[str, str] | None = self._db.execute(query, [path]).fetchone()
        return found

    def add_media(self, path: bytes, stamp: str, digest: str) -> None:
        """Remember a file's digest, so that a rerun need not read the file."""
        self._write("REPLACE INTO media VALUES (?, ?, ?)", path, stamp, digest)

    def files(self) -> dict[str, str]:
        """The files that runs wrote in this folder, each with its stamp when it was complete."""
        return dict(self._db.execute("SELECT name, stamp FROM files"))

    def note_file(self, name: str, stamp: str) -> None:
        """Record that a run wrote this file, so that the next may remove it."""
        self._write("REPLACE INTO files VALUES (?, ?)", name, stamp)
        self._db.commit()

    def forget_files(self) -> None:
        """Empty the list of written files."""
        self._write("DELETE FROM files")
        self._db.commit()

    def _write(self, statement: str, *values: Any) -> None:
        if not self._db.in_transaction:
            self._db.execute("BEGIN")
        self._db.execute(statement, values)

    def commit(self) -> None:
        """Write the added replies. If this fails, they stay in memory for the next try."""
        with self._db:
            for (key, max_tokens), reply in self._unsaved.items():
                self._write(ADD, *write_entry(key, self._generation, max_tokens, reply))
        self._unsaved.clear()

    def close(self) -> None:
        """Close the database, which unlocks the folder."""
        held.pop(self, None)
        self._reading.close()
        self._db.close()


class ReadOnlyJournal(Journal):
    """Finds what a run in the folder would find, and changes no file. The folder need not exist."""

    def __init__(self, folder: Path) -> None:
        self._begin(folder)
        try:
            if not (database := self._connect_read_only(folder)):
                database = sqlite3.connect(":memory:", check_same_thread=False)
                database.executescript(SCHEMA)
            self._db = database
            self._sources.append((database, format_of(database)))
            with self.explaining_errors():
                self._read_state()
        except BaseException:
            self._reading.close()
            raise

    def latest(self, key: bytes) -> Reply | None:
        """Return the newest reply under a hash, whatever its limit, and before `--fresh` too."""
        return next((reply for *_, reply in reversed(self._entries(key))), None)

    def _set_state(self, generation: int, fresh_rows: int) -> None:
        self._generation, self.fresh_rows = generation, fresh_rows
        self._oldest = generation if fresh_rows else 0

    def add_media(self, path: bytes, stamp: str, digest: str) -> None:
        """Forget the digest."""

    def commit(self) -> None:
        """Leave what was added in memory."""
