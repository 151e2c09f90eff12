"""The blocks of a Word file, with its tracked changes accepted and without its comments."""

from pathlib import Path
from zipfile import ZipFile

from disco_edit.core.errors import InputError, one_line
from disco_edit.formats.blocks import Block, missing_extra
from disco_edit.formats.html import html_blocks

MAX_UNPACKED = 64 * 2**20

_STYLES = """
p[style-name='Title'] => h1:fresh
p[style-name^='toc'] => !
p[style-name='List Bullet'] => ul > li:fresh
p[style-name='List Number'] => ol > li:fresh
"""


def word_blocks(path: Path) -> list[Block]:
    try:
        import mammoth
    except ImportError:
        raise InputError(f"{path}: {missing_extra('Word')}") from None
    try:
        with path.open("rb") as file:
            if sum(part.file_size for part in ZipFile(file).infolist()) > MAX_UNPACKED:
                raise InputError(
                    f"{path}: holds more than {MAX_UNPACKED // 2**20} MiB when unpacked, which is "
                    "the limit. Split it, or take its pictures out."
                )
            markup = mammoth.convert_to_html(
                file,
                style_map=_STYLES,
                include_embedded_style_map=False,
                convert_image=lambda _: [],
            ).value
    except InputError:
        raise
    except Exception as error:  # the zip and XML parsers raise errors of many types
        raise InputError(
            f"{path}: cannot be read as a Word file ({one_line(error)}). It is damaged or has a "
            "password. Save it again as .docx without one."
        ) from error
    return html_blocks(markup, str(path))
