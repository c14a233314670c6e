"""YAML configs, the user's and the shipped ones, checked for the slips that YAML itself lets pass."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import yaml
from jsonargparse import get_loader

from fibonet.errors import FibonetError
from fibonet.runs.folder import CONFIG_HEADER
from fibonet.storage import PathLike
from fibonet.tables import read_text

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout at its top.
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"
_SECTIONS = ("data", "model", "trainer", "gradcam", "search", "regions", "network", "init_args", "parameters")
# How earlier runs were trained, where their configs have no setting that says so.
_EARLIER_RECIPES = {
    f"{CONFIG_HEADER} 1": "{optimizer: adamw, flip_average: false, locate: false}",
    f"{CONFIG_HEADER} 2": "{flip_average: false, locate: false}",
    f"{CONFIG_HEADER} 3": "{locate: false}",
}
# Runs of `grade`, known by their `rivals`, had no other grader until they named theirs.
_EARLIER_GRADER = "{grader: el_apmc}"


def located(config: Path) -> Path:
    """A file of the user's own; or else the shipped one that `configs/demo.yaml`, or just `demo`, names."""
    if config.is_file() or config.is_absolute():
        return config
    is_bare = config.suffix not in (".yaml", ".yml")
    if not (is_bare or config.parts[:1] == ("configs",)):
        return config
    shipped = FOLDER / (config.as_posix().removeprefix("configs/") + ".yaml" * is_bare)
    return shipped if shipped.is_file() else config


def configs(output: PathLike | None = None) -> list[str]:
    """Their names. `output` is a new folder that gets copies to edit."""
    if output:
        if (target := Path(output).expanduser()).exists():
            raise FibonetError(f"{target} exists. Give --output a new folder.")
        shutil.copytree(FOLDER, target, copy_function=shutil.copyfile)
    return sorted(f"configs/{file.relative_to(FOLDER).as_posix()}" for file in FOLDER.rglob("*.yaml"))


def read_configs(file: Path, heirs: Sequence[Path] = ()) -> dict[Path, str]:
    """The file as YAML text without its empty sections, after the files that it `extends`."""
    root = _compose(file)
    bases = [value.value for key, value in root.value if key.value == "extends"]
    root.value = [(key, value) for key, value in root.value if key.value != "extends"]
    if not bases:
        return {file: yaml.serialize(root)}
    chain = [*heirs, file.resolve()]
    base = file.parent / Path(str(bases[0])).expanduser()
    base = base if base.is_file() else located(Path(str(bases[0])))
    if not base.is_file() or base.resolve() in chain:
        raise FibonetError(f"{file}: `extends` must name another config, by its path from this one's folder.")
    return read_configs(base, chain) | {file: yaml.serialize(root)}


def load_plain(file: Path) -> dict[str, Any]:
    """The file's content. Unlike PyYAML alone, this reads `1e-4` as a number."""
    return get_loader("yaml")(yaml.serialize(_compose(file)))


def _compose(file: Path) -> yaml.MappingNode:
    if not file.exists() or file.is_dir():
        raise FibonetError(
            f"{file} is not a file. Give a YAML file; `fibonet configs` lists the shipped ones."
        )
    try:
        content = read_text(file)
        root, first_line = yaml.compose(content, yaml.SafeLoader), content.partition("\n")[0]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise FibonetError(
            f"{file}{line}: {error.problem}. Indent with spaces, and put Windows paths in single quotes."
        ) from error
    except yaml.YAMLError as error:
        raise FibonetError(f"{file} is not readable text. Save it as UTF-8.") from error
    if root is None:
        return yaml.MappingNode("tag:yaml.org,2002:map", [])
    if not isinstance(root, yaml.MappingNode):
        raise FibonetError(f"{file} holds no settings. Write them as `name: value` lines.")
    _tidy(root, file)
    if first_line.startswith(CONFIG_HEADER):
        _pin_earlier_defaults(root, first_line.strip())
    return root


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


def _pin_earlier_defaults(root: yaml.MappingNode, header: str) -> None:
    sections = {str(key.value): value for key, value in root.value}
    if "rivals" in sections:
        _pin(root, _EARLIER_GRADER)
    elif isinstance(model := sections.get("model"), yaml.MappingNode):
        _pin(model, _EARLIER_RECIPES.get(header, "{}"))


def _pin(mapping: yaml.MappingNode, settings: str) -> None:
    """They come first, so the file's own win."""
    mapping.value[:0] = cast(yaml.MappingNode, yaml.compose(settings, yaml.SafeLoader)).value


def _is_empty(node: yaml.Node) -> bool:
    return node.tag.endswith(":null") or node.value == []
