"""The `images` table."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

from ubt_core.structures.image_file import ImageFile


class Images:
    def __init__(self, db: sqlite3.Connection, workspace: Path) -> None:
        self._db = db
        self._workspace = workspace

    def put(self, source: str, image: ImageFile, stamp: str | None = None) -> None:
        details = image.digest, *image.size, image.upright, image.dhash, None
        self._put(source, image.name, image.path, stamp, *details)

    def put_problem(
        self, source: str, name: str, path: Path, problem: str, stamp: str | None = None
    ) -> None:
        self._put(source, name, path, stamp, *[None] * 5, problem)

    def _put(self, source: str, name: str, path: Path, *details: object) -> None:
        columns = "name, path, stamp, digest, width, height, upright, dhash, problem"
        values = "?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10"
        self._db.execute(
            f"""INSERT INTO images (source, {columns}) VALUES (?1, {values})
                ON CONFLICT (source) DO UPDATE SET ({columns}) = ({values})""",
            [source, _storable(name), self._stored(path), *details],
        )

    def _stored(self, path: Path) -> str:
        inside = path.is_relative_to(self._workspace)
        return _storable(str(path.relative_to(self._workspace) if inside else path))

    def mark_broken(self, path: Path, problem: str) -> None:
        """Set aside a file that was readable once. The next scan of the folder tries it again."""
        self._db.execute(
            """UPDATE images SET problem = ?, stamp = iif(stamp IS NULL, NULL, '')
               WHERE path = ?""",
            [problem, self._stored(path)],
        )

    def retry_downloads(self) -> bool:
        """Forget the downloads that failed. Returns whether there were any."""
        query = "DELETE FROM images WHERE problem IS NOT NULL AND stamp IS NULL"
        return self._db.execute(query).rowcount > 0

    def forget(self, source: str) -> None:
        self._db.execute("DELETE FROM images WHERE source = ?", [source])

    def stamps(self) -> dict[str, str]:
        """By source, for the files of the image folder."""
        return dict(self._db.execute("SELECT source, stamp FROM images WHERE stamp IS NOT NULL"))

    def without_task(self) -> list[str]:
        """The sources of the folder's readable files that never had a task."""
        rows = self._db.execute(
            """SELECT source FROM images WHERE stamp IS NOT NULL AND problem IS NULL
               AND NOT had_task AND source NOT IN (SELECT source FROM tasks) ORDER BY name"""
        )
        return [row["source"] for row in rows]

    def had_task(self, source: str) -> bool:
        query = "SELECT 1 FROM images WHERE source = ? AND had_task"
        return self._db.execute(query, [source]).fetchone() is not None

    def mark_had_task(self, sources: Iterable[str]) -> None:
        query = "UPDATE images SET had_task = 1 WHERE source = ? AND NOT had_task"
        self._db.executemany(query, ([source] for source in sources))

    def awaiting_labels(self) -> set[str]:
        """The sources of files for which no labels were ever imported."""
        return {
            row[0]
            for row in self._db.execute("SELECT source FROM images WHERE imported_classes IS NULL")
        }

    def imported_classes(self, source: str) -> list[int] | None:
        query = "SELECT imported_classes FROM images WHERE source = ?"
        row = self._db.execute(query, [source]).fetchone()
        return json.loads(row[0] or "null") if row else None

    def note_import(self, sources: Iterable[str], classes: Sequence[int]) -> None:
        query = "UPDATE images SET imported_classes = ? WHERE source = ?"
        self._db.executemany(query, ([json.dumps(classes), source] for source in sources))

    def mark_missing(self, source: str) -> None:
        """Mark a file as missing. Its digest is kept, in case it appears under another name."""
        self._db.execute(
            """UPDATE images SET stamp = 'missing', problem = 'the file is missing; put it back'
               WHERE source = ?""",
            [source],
        )

    def moved(self) -> dict[str, str]:
        """For each missing file whose content has turned up without a task: the new source."""
        missing = self._db.execute("SELECT digest, source FROM images WHERE stamp = 'missing'")
        by_digest = dict(missing)
        rows = self._db.execute(
            """SELECT digest, source FROM images
               WHERE stamp IS NOT NULL AND problem IS NULL AND NOT had_task"""
        )
        return {by_digest[digest]: source for digest, source in rows if digest in by_digest}

    def hand_over(self, old: str, new: str) -> None:
        """Transfer a moved file's record from its old source to its new one."""
        self._db.execute(
            """UPDATE images SET had_task = 1, imported_classes =
                 (SELECT imported_classes FROM images WHERE source = ?) WHERE source = ?""",
            [old, new],
        )
        self.forget(old)

    def present_source(self, source: str, digest: str | None) -> str:
        """The source under which an image is known now, as its file may have moved."""
        for column, value in (("source", source), ("digest", digest)):
            query = f"SELECT source FROM images WHERE {column} = ?"
            if row := self._db.execute(query, [value]).fetchone():
                return row["source"]
        return source

    def hashes(self, source: str) -> tuple[str | None, int | None]:
        """The picture's digest and dhash, once it has been read."""
        query = "SELECT digest, dhash FROM images WHERE source = ?"
        digest, dhash = self._db.execute(query, [source]).fetchone() or (None, None)
        return digest, dhash

    def in_folder(self) -> list[ImageFile]:
        rows = self._db.execute("SELECT * FROM images WHERE stamp IS NOT NULL ORDER BY name")
        return list(filter(None, map(self.from_row, rows)))

    def problems(self) -> dict[str, str]:
        """The reason why each unusable file is so, by name."""
        return dict(
            self._db.execute(
                "SELECT name, problem FROM images WHERE problem IS NOT NULL ORDER BY 1"
            )
        )

    def from_row(self, row: sqlite3.Row) -> ImageFile | None:
        if row["problem"] or not row["digest"]:
            return None
        size = row["width"], row["height"]
        path = self._workspace / row["path"]
        return ImageFile(path, row["name"], row["digest"], size, bool(row["upright"]), row["dhash"])


def _storable(name: str) -> str:
    """Escape a file name that is not valid Unicode. Such names are only reported, never opened."""
    return name.encode(errors="backslashreplace").decode()
