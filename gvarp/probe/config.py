"""The YAML file of settings."""

from pathlib import Path
from typing import Any

import yaml

from ..errors import GvarpError, UsageError
from ..text import read_text
from .plan import SETTINGS, choose, parse_setting

MAX_CONFIG_BYTES = 64 << 10
_EXAMPLE = "write one setting a line, as in `tasks: [gemm, allreduce]`"


def read_config(path: Path) -> dict[str, Any]:
    settings = {}
    for key, value in _entries(path):
        where = f"{path}, line {key.start_mark.line + 1}"
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        try:
            name = choose(key.value if isinstance(key, yaml.ScalarNode) else "?", SETTINGS)
        except ValueError as error:
            raise UsageError(f"{where}: the setting {error}") from None
        if name in settings:
            raise UsageError(f"{where}: {name} is set twice; remove one")
        if not all(isinstance(item, yaml.ScalarNode) for item in items):
            raise UsageError(f"{where}: {name} takes a value or a flat list; {_EXAMPLE}")
        settings[name] = parse_setting(name, [item.value for item in items], f"{where}, {name}")
    return settings


def _entries(path: Path) -> list[tuple[yaml.Node, yaml.Node]]:
    """Nodes keep their lines and repeated keys, and no tag or alias in them is acted on."""
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise UsageError(f"{path} is over {MAX_CONFIG_BYTES >> 10} KiB, so it is no file of settings; {_EXAMPLE}")
        # No value holds a tab or a no-break space, which editors put where YAML wants spaces.
        text = read_text(path, "YAML").replace("\xa0", " ").expandtabs(4)
        documents = [node for node in yaml.compose_all(text, yaml.BaseLoader) if node.value]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; give --config a YAML file") from None
    except GvarpError as error:
        raise UsageError(str(error)) from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: {error.problem}; {_EXAMPLE}") from None
    except (yaml.YAMLError, RecursionError):
        raise UsageError(f"{path} is not YAML; {_EXAMPLE}") from None
    if len(documents) != 1 or not isinstance(documents[0], yaml.MappingNode):
        holds = "several documents" if len(documents) > 1 else "no settings"
        raise UsageError(f"{path} holds {holds}; {_EXAMPLE}")
    return list(documents[0].value)
