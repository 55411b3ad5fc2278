"""The `images` table."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from ubt_core.data.images import ImageFile


class Images:
    def __init__(self, db: sqlite3.Connection, workspace: Path) -> None:
        self._db = db
        self._workspace = workspace

    def put(self, source: str, image: ImageFile, stamp: str | None = None) -> None:
        self._put(
            source, image.name, image.path, stamp, image.digest, *image.size, image.portable, None
        )

    def put_problem(
        self, source: str, name: str, path: Path, problem: str, stamp: str | None = None
    ) -> None:
        self._put(source, name, path, stamp, None, None, None, None, problem)

    def _put(self, source: str, name: str, path: Path, *details: object) -> None:
        if path.is_relative_to(self._workspace):
            path = path.relative_to(self._workspace)
        self._db.execute(
            """INSERT INTO images
                 (source, name, path, stamp, digest, width, height, portable, problem)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
               ON CONFLICT DO UPDATE SET
                 (name, path, stamp, digest, width, height, portable, problem) =
                 (excluded.name, excluded.path, excluded.stamp, excluded.digest, excluded.width,
                  excluded.height, excluded.portable, excluded.problem)""",
            [source, _storable(name), _storable(str(path)), *details],
        )

    def mark_broken(self, path: Path, problem: str) -> None:
        """Set aside a file that was readable once. The next look at the folder tries it again."""
        self._db.execute(
            """UPDATE images SET problem = ?, stamp = iif(stamp IS NULL, NULL, '')
               WHERE path = ? OR ? || '/' || path = ?""",
            [problem, str(path), str(self._workspace), str(path)],
        )

    def retry_downloads(self) -> None:
        self._db.execute("DELETE FROM images WHERE problem IS NOT NULL AND stamp IS NULL")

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
        return ImageFile(path, row["name"], row["digest"], size, bool(row["portable"]))


def _storable(name: str) -> str:
    """A file name that is not valid Unicode is only ever reported, so it may be spelt out."""
    return name.encode(errors="backslashreplace").decode()
