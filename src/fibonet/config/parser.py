"""YAML configs and dotted overrides, from a command line or from Python."""

import os
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser, Namespace

from fibonet.config.files import located, read_configs
from fibonet.errors import FibonetError
from fibonet.plain import as_plain


class SettingsParser:
    """It adds `--config` and `--output` to `parser`."""

    def __init__(self, parser: ArgumentParser) -> None:
        self._parser = parser
        add = parser.add_argument
        add("-c", "--config", action="config", help="A YAML file of settings. Later files and flags win.")
        add("--output", type=str | None, help="The run folder. By default a new one under runs/.")

    def parse(self, arguments: Sequence[str], overrides: Mapping[str, Any] | None = None) -> Namespace:
        inlined, words = [], iter(arguments)
        for word in words:
            flag, _, value = word.partition("=")
            if flag in ("-c", "--config"):
                files = read_configs(located(Path(value or next(words, "")).expanduser()))
                inlined += [self._inline(file, text) for file, text in files.items()]
            else:
                # A W&B agent writes null as Python does.
                inlined.append(f"{flag}=null" if value == "None" else word)
        try:
            values = self._parser.parse_args(inlined)
            # One at a time, or `data={...}` would replace a `data.root` that is given beside it.
            for name, value in as_plain(overrides or {}).items():
                values = self._parser.parse_object({name: value}, values)
        except ArgumentError as error:
            raise self._error(error) from error
        self._require_values(values)
        return values

    def instantiated(self, values: Namespace, parser: ArgumentParser | None = None) -> Any:
        try:
            return (parser or self._parser).instantiate(values)
        except (ValueError, TypeError, ArgumentError) as error:
            raise self._error(error) from error

    def to_yaml(self, values: Namespace) -> str:
        """Settings that repeat the run, into a new folder."""
        values = values.clone()
        values.output = None
        return self._parser.dump(values, skip_unset=False, skip_validation=True)

    def _required(self, values: Namespace) -> list[str]:
        return [key for key, default in self._parser.get_defaults().items() if default is not None]

    def _inline(self, file: Path, text: str) -> str:
        """A flag that holds the file's settings. They are parsed alone first, so errors name the file."""
        flag = f"--config={text}"
        try:
            self._require_values(self._parser.parse_args([flag]))
        except (ArgumentError, FibonetError) as error:
            raise self._error(error, f"{file}: ") from error
        return flag

    def _require_values(self, values: Namespace) -> None:
        """jsonargparse accepts null for a setting of any type."""
        for key in self._required(values):
            if values.get(key) is None:
                raise FibonetError(f"{key} is empty. Give it a value, or leave it out.")

    def _error(self, error: Exception, source: str = "") -> FibonetError:
        lines = [line.strip() for line in str(error).strip().splitlines()]
        # A setting that takes several types lists each one's complaint.
        reasons = [
            line for line in lines if not re.match(r"(- )?(Does not validate|Subtypes|Errors|Given)", line)
        ]
        message = textwrap.shorten(" ".join(reasons), 300, placeholder=" ...")
        if re.search(r"model\.network.*(dot import path|'name' is not accepted)", message):
            message = "For a backbone, write --model.network Backbone --model.network.name NAME."
        return FibonetError(f"{source}{message}\nSee `{self._parser.prog} --help` for the settings.")


def config_flags(config: os.PathLike[str] | str | None) -> list[str]:
    return [f"--config={Path(config)}"] if config else []


def make_absolute(values: Namespace, *keys: str) -> None:
    """So that the stored config works from any folder."""
    for key in keys:
        if values.get(key):
            values[key] = str(Path(values[key]).expanduser().absolute())


def make_table_absolute(values: Namespace) -> None:
    """Unless it is `none`, or a file in `data.root` that moves with it."""
    if values.data.table and Path(values.data.table).expanduser().is_file():
        make_absolute(values, "data.table")
