"""An archive's entries by folder and name, in a file, so that no process holds them all."""

from __future__ import annotations

import posixpath
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import lru_cache
from urllib.parse import quote

from shardmill.model.text import count, printable
from shardmill.storage.archives.members import Held, Member, NamedMember, unusable
from shardmill.storage.archives.paths import split_inside
from shardmill.storage.location import Location
from shardmill.storage.scratch_database import temporary_space

_COLUMNS = ", ".join(Member._fields)
_TABLES = f"""
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16000;
    CREATE TABLE entries (folder, name, {_COLUMNS}, PRIMARY KEY (folder, name)) WITHOUT ROWID;
    CREATE TABLE links (path PRIMARY KEY, target);
    CREATE TABLE warnings (text);
"""
_VALUES = f"INTO entries VALUES (?, ?{', ?' * len(Member._fields)})"
_FIND = f"SELECT {_COLUMNS} FROM entries WHERE folder = ? AND name = ?"
_PAGE = 2000
_DEEPEST, _MOST_LINKS = 100, 40
_UNPACK = "Unpack it, and give the folder."


def _stored(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _key(path: str) -> tuple[bytes, bytes]:
    folder, _, name = _stored(path).rpartition(b"/")
    return folder, name


def unpacked_name(name: str) -> str:
    """Returns the path at which `unzip` puts a member: with no root, `.` or `..`."""
    return "/".join(step for step in name.split("/") if step not in ("", ".", ".."))


def write_index(path: str, file: Location, entries: Iterable[NamedMember]) -> None:
    with temporary_space(), closing(sqlite3.connect(path)) as database:
        database.executescript(_TABLES)
        writer = _IndexWriter(database, file)
        for entry in entries:
            writer.add(entry)
        writer.finish()
        database.commit()


class _IndexWriter:
    def __init__(self, database: sqlite3.Connection, file: Location) -> None:
        self._run, self._file = database.execute, file
        self._add_folder = lru_cache(maxsize=1024)(self._new_folder)
        self._odd: dict[str, tuple[int, str]] = {}  # how many of each kind, and the first

    def _note(self, kind: str, name: str) -> None:
        number, first = self._odd.get(kind, (0, name))
        self._odd[kind] = number + 1, first

    def _find(self, path: str) -> Member | None:
        found = self._run(_FIND, _key(path)).fetchone()
        return Member(*found) if found else None

    def add(self, entry: NamedMember) -> None:
        path = unpacked_name(entry.name)
        if path.count("/") > _DEEPEST or split_inside(path) or "\0" in path:
            raise unusable(self._file, f"has a file at {path[:200]}, where none can be", _UNPACK)
        if path and entry.member.held == Held.FOLDER:
            self._add_folder(path)
        elif path:
            if path != entry.name and (entry.name[0] == "/" or ".." in entry.name.split("/")):
                self._note("The leading / or the .. is left out of {}", entry.name)
            if entry.is_guessed:
                self._note("Names that are not UTF-8 are read as code page 437: {}", path)
            self._add_folder(path.rpartition("/")[0])
            self._add_file(path, entry)

    def _add_file(self, path: str, entry: NamedMember) -> None:
        member, link = entry.member, entry.link
        if entry.is_hard_link and link and (earlier := self._find(target := unpacked_name(link))):
            if target == path:
                return  # What is named twice for `tar` is stored again as a hard link to itself.
            if earlier.held > Held.NOWHERE:
                member, link = earlier, None
        if not self._run(f"INSERT OR IGNORE {_VALUES}", (*_key(path), *member)).rowcount:
            self._replace(path, member)
        if link:
            self._run("REPLACE INTO links VALUES (?, ?)", (_stored(path), _stored(link)))

    def _new_folder(self, path: str) -> None:
        if path and (found := self._find(path)) is None:
            self._add_folder(path.rpartition("/")[0])
            self._run(f"INSERT {_VALUES}", (*_key(path), *Member(Held.FOLDER)))
        elif path and found and found.held != Held.FOLDER:
            raise self._clash(path)

    def _clash(self, path: str) -> Exception:
        return unusable(self._file, f"has both a file and a folder named {path}", "Pack it again.")

    def _replace(self, path: str, member: Member) -> None:
        old = self._find(path)
        assert old is not None
        if old.held == Held.FOLDER:
            raise self._clash(path)
        if (old.size, old.crc) != (member.size, member.crc):
            self._note("As in unpacking, a later file of the same name replaces {}", path)
        self._run("DELETE FROM links WHERE path = ?", (_stored(path),))
        self._run(f"REPLACE {_VALUES}", (*_key(path), *member))

    def _target(self, path: str) -> Member | None:
        for _ in range(_MOST_LINKS):
            member = self._find(path) if path != "." else Member(Held.FOLDER)
            if member is None or member.held != Held.NOWHERE:
                return member
            link = self._run("SELECT target FROM links WHERE path = ?", (_stored(path),)).fetchone()
            if link is None:
                break
            path = posixpath.normpath(link[0].decode(errors="surrogateescape"))
        return None

    def finish(self) -> None:
        for (stored,) in self._run("SELECT path FROM links"):
            path = stored.decode(errors="surrogateescape")
            if (member := self._target(path)) is None:
                self._note("Links that lead to no file in it are not followed: {}", path)
            elif member.held != Held.FOLDER:
                self._run(f"REPLACE {_VALUES}", (*_key(path), *member))
            elif "/." not in f"/{path}":
                raise unusable(self._file, f"has a link to a folder, {path}", _UNPACK)
        for kind, (number, first) in self._odd.items():
            text = kind.format(f"{count(number, 'member')}, such as {first[:200]!r}")
            self._run("INSERT INTO warnings VALUES (?)", (printable(text) + ".",))


class Index:
    """Reads the file, from any thread."""

    def __init__(self, path: str) -> None:
        url = f"file:{quote(path, errors='surrogateescape')}?immutable=1"
        self._database = sqlite3.connect(url, uri=True, check_same_thread=False)
        self._lock = threading.Lock()

    def close(self) -> None:
        self._database.close()

    def find(self, path: str) -> Member | None:
        if not path:
            return Member(Held.FOLDER)
        try:
            key = _key(path)
        except UnicodeEncodeError:
            return None
        with self._lock:
            found = self._database.execute(_FIND, key).fetchone()
        return Member(*found) if found else None

    def children(self, folder: str) -> Iterator[tuple[str, Member]]:
        query = (
            f"SELECT name, {_COLUMNS} FROM entries WHERE folder = ? AND name > ? "
            f"ORDER BY name LIMIT {_PAGE}"
        )
        last = b""
        while True:
            with self._lock:
                page = self._database.execute(query, (_stored(folder), last)).fetchall()
            for last, *member in page:
                yield last.decode(errors="surrogateescape"), Member(*member)
            if len(page) < _PAGE:
                return

    def warnings(self) -> list[str]:
        with self._lock:
            return [text for (text,) in self._database.execute("SELECT text FROM warnings")]
