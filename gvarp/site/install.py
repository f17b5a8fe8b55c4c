"""Writes the two scripts that slurm.conf names, and makes the directory of the results."""

import shlex
import stat
import sys
from pathlib import Path

from ..errors import UsageError

HOOKS = {"TaskProlog": "prolog", "TaskEpilog": "epilog"}
_HEADER = "#!/bin/sh\n# Written by `gvarp site`.\n"
# As in /tmp, each user can add a directory. They cannot list the others', which belong to this directory's group.
_RESULTS_MODE = 0o3773


def install(scripts: Path, results: Path, jsirun: Path, sbatch: Path, accl: bool) -> list[str]:
    """Returns the lines for slurm.conf."""
    scripts, results = scripts.absolute(), results.absolute()
    if any(character.isspace() or character in "#%\\\"'" for character in str(scripts)):
        raise UsageError(f"slurm.conf cannot name {scripts}; choose a path without spaces, quotes, # or %")
    if "\n" in str(results):
        raise UsageError("Slurm cannot pass on a path with a line break; choose another --results")
    for name in HOOKS.values():
        if (scripts / name).exists() and not (scripts / name).read_bytes().startswith(_HEADER.encode()):
            raise UsageError(f"{scripts / name} is not gvarp's; choose another directory for -o")
    if results.exists() and results.stat().st_mode & 0o1003 != 0o1003:
        raise UsageError(f"users cannot each add a directory to {results}; name a new one, or run chmod 3773 on it")

    settings = {"results": results, "jsirun": jsirun.absolute(), "options": "--accl" * accl}
    settings |= {"python": sys.executable, "python_path": Path(__file__).parents[2], "slurm_bin": sbatch.parent}
    head = _HEADER + "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in settings.items())
    if not results.exists():
        results.mkdir(parents=True)
        results.chmod(_RESULTS_MODE)
    if not scripts.exists():
        scripts.mkdir(parents=True)
        scripts.chmod(0o755)
    for name in HOOKS.values():
        # Jobs may be running the old script, and a shell reads its script as it goes.
        new = scripts / f".{name}.new"
        new.write_text(head + "\n" + Path(__file__).with_name(f"{name}.sh").read_text(), errors="surrogateescape")
        new.chmod(0o755)
        new.replace(scripts / name)
    return [f"{key}={scripts / name}" for key, name in HOOKS.items()]


def closed_to_users(*paths: Path) -> list[Path]:
    """The directories on the ways to these that not every user can enter."""
    ways = (way for path in paths for way in (path.absolute(), path.resolve()))
    folders = dict.fromkeys(folder for way in ways for folder in (way, *way.parents) if folder.is_dir())
    return [folder for folder in folders if not folder.stat().st_mode & stat.S_IXOTH]
