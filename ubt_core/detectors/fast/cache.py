"""Tensors kept on disk. Any file may vanish or break: it is then computed again."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from ubt_core.files import staged

DEFAULT_BOUND = 5 * 10**9


class TensorCache:
    """Holds at most `bound` bytes, dropping what was used longest ago."""

    def __init__(self, folder: Path, bound: int = DEFAULT_BOUND) -> None:
        self.folder = folder
        self.bound = bound
        self._bytes = sum(path.stat().st_size for path in self._files())

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        path = self._path(key)
        try:
            tensors = load(path.read_bytes())
            path.touch()
        except (FileNotFoundError, SafetensorError):
            tensors = compute()
            with staged(path) as draft:
                self._bytes += draft.write_bytes(save(tensors))
            if self._bytes > self.bound:
                self._evict()
        return tensors

    def _evict(self) -> None:
        self._bytes = 0
        for path in sorted(self._files(), key=lambda path: -path.stat().st_mtime_ns):
            size = path.stat().st_size
            if self._bytes + size <= 0.9 * self.bound:
                self._bytes += size
            else:
                path.unlink()

    def _files(self) -> list[Path]:
        return list(self.folder.glob("*.features"))

    def _path(self, key: str) -> Path:
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.features"
