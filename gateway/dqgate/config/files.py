"""Text files as people save them: with a byte order mark, in UTF-16, with any line ending."""

import codecs
from pathlib import Path

from dqgate.config.problems import nearest
from dqgate.plugin import ConfigError

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path | str) -> str:
    """The file's text, with `\\n` line endings and no byte order mark."""
    path = Path(path)
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise not_found(path) from None
    except OSError as error:
        raise ConfigError(f"{path}: can't be read: {error.strerror}") from None
    return decode(data, str(path))


def decode(data: bytes, where: str) -> str:
    """Like `read_text`, for bytes that came from `where`."""
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ConfigError(
            f"{where}: line {line} is not valid {encoding.upper()}; save the file as UTF-8"
        ) from None
    if "\0" in text:
        raise ConfigError(f"{where}: holds NUL bytes, so it is not text; save the file as UTF-8")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def not_found(path: Path) -> ConfigError:
    """The error for a missing path, which suggests its nearest neighbour."""
    try:
        neighbours = [entry.name for entry in path.parent.iterdir() if entry.name != path.name]
    except OSError:
        neighbours = []
    guess = nearest(path.name, neighbours)
    hint = f"; did you mean {path.with_name(guess)}?" if guess else ""
    return ConfigError(f"{path}: no such file or folder{hint}")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Unmarked UTF-16 shows in the zero half of its first character, which is ASCII in our files.
    if len(data) >= 2 and (data[0] == 0) != (data[1] == 0):
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"
