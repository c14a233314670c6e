"""HTML pages with no script and no outside file. Every name is escaped, and every picture embedded."""

import base64
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from fibonet import __version__
from fibonet.data.preprocessing import VERSION, Preprocessing
from fibonet.evaluation import wording
from fibonet.readers.reading import Reader

_FOLDERS = re.compile(r"""(?<![^\s('"])(?:[A-Za-z]:[\\/]|/|\\\\)(?:[^\\/\s,][^\\/,]*[\\/])+""")


def render_page(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fibonet.evaluation"),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"score": wording.number, "span": wording.span, "count": "{:,}".format}
    environment.filters["without_folders"] = without_folders
    return environment.get_template(f"{template}.html.jinja").render(version=__version__, **values)


def without_folders(text: str) -> str:
    """Of each absolute path only the last part, as a page is handed on and a path may name its user."""
    return _FOLDERS.sub("", text)


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def scan_pictures(files: Iterable[Path], size: int, version: int = VERSION) -> dict[Path, str]:
    """Each scan as a model sees it, as the source of an image. A file that has gone has none."""

    def picture(content: bytes) -> str:
        encoded = io.BytesIO()
        Image.fromarray(Preprocessing(size).image(content)).save(encoded, "JPEG", quality=80)
        return data_uri(encoded.getvalue(), "jpeg")

    distinct = list(dict.fromkeys(files))
    return {distinct[index]: source for index, source in Reader(distinct, picture, "Drawing", version)}
