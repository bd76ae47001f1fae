"""The checksums of compressed NRRD and MetaImage voxels, which ITK does not test."""

import zlib
from pathlib import Path

_ZLIB_OR_GZIP = 47
_CHUNK = 1 << 20


def check_metaimage(path: Path) -> None:
    fields, end = read_header(path, "=")
    if fields.get("compresseddata", "").lower().startswith(("t", "1")):
        _unpack(path, end, fields.get("elementdatafile", ""))


def check_nrrd(path: Path) -> None:
    fields, end = read_header(path, ":")
    if fields.get("encoding", "").lower() in ("gz", "gzip") and fields.get("lineskip", "0") == "0":
        _unpack(path, end, fields.get("datafile", "LOCAL"))


def read_header(path: Path, separator: str) -> tuple[dict[str, str], int]:
    """The fields, and where the header ends: at MetaImage's last field or NRRD's blank line."""
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        while "elementdatafile" not in fields and (line := file.readline().strip()):
            key, _, value = line.decode(errors="replace").partition(separator)
            fields[key.replace(" ", "").lower()] = value.strip()
        return fields, file.tell()


def _unpack(header: Path, header_end: int, data_file: str) -> None:
    """Raise zlib.error or EOFError if the stream is damaged."""
    path, start = (
        (header, header_end) if data_file.upper() == "LOCAL" else (header.parent / data_file, 0)
    )
    if not path.is_file():
        return  # A list or a pattern of slice files.
    unpacker = zlib.decompressobj(_ZLIB_OR_GZIP)
    with path.open("rb") as file:
        file.seek(start)
        while not unpacker.eof:
            packed = unpacker.unconsumed_tail or file.read(_CHUNK)
            if not unpacker.decompress(packed, _CHUNK) and not packed:
                raise EOFError
