"""JSON files that say what `kind` they are: written whole or not at all, and read however an editor saved them."""

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from ..errors import GvarpError, UsageError
from ..text import read_text

MAX_JSON_BYTES = 256 << 20
_NUMBER_LIST = re.compile(r"\[\n[-+0-9.e,\s]*\]")  # no string holds a raw line break


def read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_JSON_BYTES >> 20} MiB; check that it is the right file")
        return json.loads(read_text(path, "JSON"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from None
    except GvarpError as error:
        raise UsageError(str(error)) from None
    except (ValueError, RecursionError) as error:
        cause = f"line {error.lineno}: {error.msg}" if isinstance(error, json.JSONDecodeError) else "it is too complex"
        raise UsageError(f"{path} is not JSON, or is cut short ({cause}); write or copy it again") from None


def check_writable(path: Path, kind: str) -> None:
    """Before the work is done. Only an earlier file of the same kind may be replaced."""
    if path.is_dir():
        raise UsageError(f"{path} is a directory; give the name of a file to write")
    if path.is_file() and path.stat().st_size and not _is_kind(path, kind):
        raise UsageError(f"{path} exists, and `{kind}` did not write it; give another name, or remove it")
    if not _is_stream(path):
        try:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}; give a file in a writable directory") from None


def _is_kind(path: Path, kind: str) -> bool:
    """A page names its kind in its head."""
    try:
        with path.open("rb") as file:
            if f'<meta name="generator" content="{kind}">'.encode() in file.read(1024):
                return True
        content = read_json(path)
    except (UsageError, OSError):
        return False
    return isinstance(content, dict) and content.get("kind") == kind


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


def write_json(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps(content, indent=1, allow_nan=False)
    text = _NUMBER_LIST.sub(lambda match: "".join(match[0].split()).replace(",", ", "), text) + "\n"
    write_whole(path, text.encode())


def write_whole(path: Path, content: bytes) -> None:
    if _is_stream(path):
        path.write_bytes(content)
        return
    target = path.resolve()
    partial = target.with_name(f".gvarp-{os.urandom(6).hex()}")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise GvarpError(f"cannot write {path}: {error.strerror}; make room, or give another file") from None
    finally:
        partial.unlink(missing_ok=True)
