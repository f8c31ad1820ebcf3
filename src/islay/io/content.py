"""A file's bytes, decompressed, and the kind of file that they make."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from islay.errors import listing
from islay.io.options import ReadOptions
from islay.runtime import memory

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".ods")  # Not .xls: many programs give that name to plain text.
N_SIGNATURE_BYTES = 10
_ZIP_SIGNATURE = b"PK\x03\x04"
_EXCEL_SIGNATURES = (_ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_MEMORY_PER_FILE_BYTE = 10  # at the peak of reading a text file whole
_MIN_CHUNK_BYTES = 1 << 20


def is_parquet(path: Path, start: bytes) -> bool:
    return start.startswith(b"PAR1\x15") or path.suffix.lower() == ".parquet"


def is_excel(path: Path, content: bytes) -> bool:
    return content.startswith(_EXCEL_SIGNATURES) or path.suffix.lower() in EXCEL_SUFFIXES


def is_splittable(start: bytes) -> bool:
    """Whether a file with these first bytes is plain text, which can be cut at any newline byte."""
    is_binary = start.startswith(_EXCEL_SIGNATURES) or any(re.match(signature, start) for signature in _DECOMPRESSORS)
    return not (is_binary or start.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in start)


def first_bytes(path: Path, options: ReadOptions) -> bytes:
    """Return the bytes that show a file's format, or nothing for a pipe, which can be read only once."""
    if not path.is_file():
        return b""
    with opened(path, options) as stream:
        return stream.read(N_SIGNATURE_BYTES)


def read_content(path: Path, options: ReadOptions) -> bytes:
    """Read and decompress a whole file, unless parsing it would not fit in memory."""
    chunks: list[bytes] = []
    n_bytes = 0
    with opened(path, options) as stream:
        size = path.stat().st_size
        require_memory_to_read(_MEMORY_PER_FILE_BYTE * size, options)
        try:
            source = _decompressed(path, stream, options)
            # Only reading shows the size of a pipe, or of what was compressed. A plain file is one chunk.
            while memory.fits(_MEMORY_PER_FILE_BYTE * n_bytes) and (chunk := source.read(max(size, _MIN_CHUNK_BYTES))):
                chunks.append(chunk)
                n_bytes += len(chunk)
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if getattr(error, "errno", None):
                raise
            raise options.error("the compressed file is damaged or cut short. Copy or compress it again.") from error
        except RuntimeError as error:  # how zipfile refuses a password, or a method that it lacks
            raise options.error(f"the archive cannot be read: {error}. Unpack it.") from error
    require_memory_to_read(_MEMORY_PER_FILE_BYTE * n_bytes, options)
    if not chunks:
        raise options.error("the file is empty.")
    return b"".join(chunks)


def _decompressed(path: Path, stream: io.BufferedReader, options: ReadOptions) -> IO[bytes]:
    start = stream.peek(N_SIGNATURE_BYTES)
    if start.startswith(_ZIP_SIGNATURE) and path.suffix.lower() == ".zip":  # a workbook has the same signature
        archive = zipfile.ZipFile(stream)
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.", name)]
        if len(names) != 1:
            raise options.error(f"the archive holds {listing(names) or 'no file'}. Unpack it, and name one file.")
        return archive.open(names[0])
    return next((unpack(stream) for signature, unpack in _DECOMPRESSORS.items() if re.match(signature, start)), stream)


def require_memory_to_read(needed: float, options: ReadOptions) -> None:
    if not memory.fits(needed):
        raise options.error(
            f"reading it whole takes about {memory.size_text(needed)} or more, and there is room for "
            f"{memory.size_text(memory.usable_bytes())}. Use --out-of-core, or in Python a Dask DataFrame, "
            "with Parquet or with CSV that is not compressed."
        )


@contextmanager
def opened(path: Path, options: ReadOptions) -> Iterator[io.BufferedReader]:
    try:
        if path.is_dir():
            raise options.error("this is a folder. Name a data file inside it.")
        with path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise options.error(f"the file cannot be opened: {error.strerror}.") from error
