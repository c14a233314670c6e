"""A YAML config, checked for the slips that YAML itself lets pass."""

from pathlib import Path

import yaml

from fibonet.errors import FibonetError
from fibonet.runs.folder import CONFIG_HEADER

_SECTIONS = ("data", "model", "trainer", "network", "init_args")


def read_config(file: Path) -> str:
    """The file as YAML text, without the sections that are empty."""
    if not file.exists() or file.is_dir():
        raise FibonetError(f"{file} is not a file. Give --config a YAML file.")
    try:
        content = file.read_bytes()
        root, first_line = yaml.compose(content, yaml.SafeLoader), content.partition(b"\n")[0]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise FibonetError(
            f"{file}{line}: {error.problem}. Indent with spaces, and put Windows paths in single quotes."
        ) from error
    except yaml.YAMLError as error:
        raise FibonetError(f"{file} is not readable text. Save it as UTF-8.") from error
    if root is None:
        return "{}"
    if not isinstance(root, yaml.MappingNode):
        raise FibonetError(f"{file} holds no settings. Write them as `name: value` lines.")
    _tidy(root, file)
    if first_line.strip() == f"{CONFIG_HEADER} 1".encode():
        _pin_adamw(root)
    return yaml.serialize(root)


def _tidy(mapping: yaml.MappingNode, file: Path) -> None:
    seen = set()
    for key, value in mapping.value:
        if (name := str(key.value)) in seen:
            raise FibonetError(
                f"{file}, line {key.start_mark.line + 1}: `{name}` appears twice. Merge the two."
            )
        seen.add(name)
        if name in _SECTIONS and isinstance(value, yaml.MappingNode):
            _tidy(value, file)
    mapping.value = [
        (key, value) for key, value in mapping.value if not (key.value in _SECTIONS and _is_empty(value))
    ]


def _pin_adamw(root: yaml.MappingNode) -> None:
    """A run of format 1 was trained with AdamW, and its config has no setting that says so."""
    for key, section in root.value:
        if key.value == "model" and isinstance(section, yaml.MappingNode):
            pair = (yaml.ScalarNode("tag:yaml.org,2002:str", word) for word in ("optimizer", "adamw"))
            section.value.insert(0, tuple(pair))


def _is_empty(node: yaml.Node) -> bool:
    return node.tag.endswith(":null") or node.value == []
