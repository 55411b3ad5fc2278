"""Makes the checkout's environments, with nothing but the standard library."""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
CONDA = ROOT / ".conda"
"""The environment that has detectron2, which is not on PyPI."""


def run(program, arguments, extras=(), home=VENV):
    """Become one of the environment's programs, setting it up first if it is missing or stale."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"ubt needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    sources = ["pyproject.toml", *(["environment.yml"] if home == CONDA else [])]
    recipe = b"".join((ROOT / name).read_bytes() for name in sources) + os.fsencode(ROOT)
    stamps = [home / f"installed-{part}" for part in ("ubt", *extras)]
    digest = hashlib.sha256(recipe).hexdigest()
    current = all(stamp.exists() and stamp.read_text() == digest for stamp in stamps)
    if not (current and (home / "bin/python").exists()):
        install(home, extras)
        for stamp in stamps:
            stamp.write_text(digest)
    os.execv(home / "bin" / program, [str(home / "bin" / program), *arguments])


def install(home, extras):
    print(f"Setting up {home}. The first time, this takes a few minutes.", file=sys.stderr)
    project = f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)
    try:
        if home == CONDA:
            create_with_conda()
        elif not (VENV / "bin/python").exists() or not (VENV / "bin/pip").exists():
            venv.create(VENV, with_pip=True, symlinks=True, clear=True)
        pip = [home / "bin/python", "-m", "pip", "install", "--quiet", "--editable", project]
        pip += ["--no-warn-conflicts"] if home == CONDA else []  # detectron2 pins an old formatter
        subprocess.run(pip, check=True, stdout=sys.stderr)
    except subprocess.CalledProcessError:
        sys.exit("Set-up failed. Fix the error above, and run this command again.")
    except KeyboardInterrupt:
        sys.exit(130)


def create_with_conda():
    wanted, made = ROOT / "environment.yml", CONDA / "environment.yml"
    if made.exists() and made.read_bytes() == wanted.read_bytes():
        return
    program = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not program:
        sys.exit("detectron2 comes from conda-forge. Install micromamba, mamba or conda first.")
    shutil.rmtree(CONDA, ignore_errors=True)
    create = [program, "env", "create", "--quiet", "--yes", "--prefix", CONDA, "--file", wanted]
    subprocess.run(create, check=True, stdout=sys.stderr)
    shutil.copy(wanted, made)
