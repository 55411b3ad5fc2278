"""Makes the checkout's virtual environment, with nothing but the standard library."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"


def run(program, arguments, extras=()):
    """Become one of the environment's programs, setting it up first if it is missing or stale."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"ubt needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    recipe = (ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)
    stamps = [VENV / f"installed-{part}" for part in ("ubt", *extras)]
    digest = hashlib.sha256(recipe).hexdigest()
    current = all(stamp.exists() and stamp.read_text() == digest for stamp in stamps)
    if not (current and (VENV / "bin/python").exists()):
        install(extras)
        for stamp in stamps:
            stamp.write_text(digest)
    os.execv(VENV / "bin" / program, [str(VENV / "bin" / program), *arguments])


def install(extras):
    print(f"Setting up {VENV}. The first time, this takes a few minutes.", file=sys.stderr)
    project = f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)
    try:
        if not (VENV / "bin/python").exists() or not (VENV / "bin/pip").exists():
            venv.create(VENV, with_pip=True, symlinks=True, clear=True)
        pip = [VENV / "bin/python", "-m", "pip", "install", "--quiet", "--editable", project]
        subprocess.run(pip, check=True, stdout=sys.stderr)
    except subprocess.CalledProcessError:
        sys.exit("Set-up failed. Mend the fault named above, and run this command again.")
    except KeyboardInterrupt:
        sys.exit(130)
