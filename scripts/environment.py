"""Makes the checkout's environments, with nothing but the standard library."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = f"python{(ROOT / '.python-version').read_text().strip()}"
VENV = ROOT / ".venv"
CONDA = ROOT / ".conda"
"""The environment that has detectron2, which is not on PyPI."""


def run(program, arguments, extras=(), home=VENV):
    """Become one of the environment's programs, setting it up first if it is missing or stale."""
    sources = ["pyproject.toml", "environment.yml" if home == CONDA else ".python-version"]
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
        elif not (VENV / "bin" / PYTHON).exists() or not (VENV / "bin/pip").exists():
            create_with_venv()
        pip = [home / "bin/python", "-m", "pip", "install", "--quiet", "--editable", project]
        pip += ["--no-warn-conflicts"] if home == CONDA else []  # detectron2 pins an old formatter
        subprocess.run(pip, check=True, stdout=sys.stderr)
    except subprocess.CalledProcessError:
        sys.exit("Set-up failed. Fix the error above, and run this command again.")
    except KeyboardInterrupt:
        sys.exit(130)


def create_with_venv():
    if not shutil.which(PYTHON):
        sys.exit(f"ubt needs {PYTHON}, which is not on PATH. Install it, and run this again.")
    subprocess.run([PYTHON, "-m", "venv", "--clear", VENV], check=True, cwd=ROOT)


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
