import json

import pytest

from gvarp.cli.main import main


@pytest.fixture
def compared(tmp_path, capsys):
    """compared(OLD, NEW, OPTION...) gives the exit code, all that was printed, and the JSON."""

    def compare(*arguments):
        file = tmp_path / "comparison.json"
        file.unlink(missing_ok=True)
        capsys.readouterr()
        code = main(["compare", *map(str, arguments), "--json", str(file)])
        return code, "".join(capsys.readouterr()), json.loads(file.read_text()) if file.exists() else None

    return compare
