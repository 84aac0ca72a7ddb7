"""Makes archives, with the standard library's writers, workbooks and files of records."""

import io
import struct
import tarfile
import zipfile
from pathlib import Path

import google_crc32c

from tests.support import serialize_example


def files_of(folder):
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def pack(archive, files, method=zipfile.ZIP_DEFLATED):
    """Takes a folder, or the content of each name as a dict or as pairs. A tar's times are 0."""
    files = files_of(files) if isinstance(files, Path) else files
    pairs = files.items() if isinstance(files, dict) else files
    archive.parent.mkdir(parents=True, exist_ok=True)
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive, "w", method) as packed:
            for name, data in pairs:
                packed.writestr(name, data)
        return archive
    packing = {".gz": "gz", ".tgz": "gz", ".bz2": "bz2", ".xz": "xz"}.get(archive.suffix, "")
    with tarfile.open(archive, f"w:{packing}") as packed:
        for name, data in pairs:
            header = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                header.type, header.linkname, data = *data, b""
            header.size = len(data)
            packed.addfile(header, io.BytesIO(data))
    return archive


def _checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<L", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def write_records(file, examples, compress=bytes):
    """Takes the values of each feature. An empty list is left out."""
    dtypes, framed = {bytes: "bytes", int: "int64", float: "float"}, b""
    for example in examples:
        record = serialize_example([(k, dtypes[type(v[0])], v) for k, v in example.items() if v])
        length = struct.pack("<Q", len(record))
        framed += length + _checksum(length) + record + _checksum(record)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(compress(framed))
    return file


def workbook(**sheets):
    """Returns an .xlsx file with inline text."""
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(value):
        is_text = isinstance(value, str)
        return (
            f'<c t="inlineStr"><is><t>{value}</t></is></c>' if is_text else f"<c><v>{value}</v></c>"
        )

    with zipfile.ZipFile(file := io.BytesIO(), "w") as book:
        names = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        book.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns="{main}" xmlns:r="{links}"><sheets>{names}</sheets></workbook>',
        )
        link = '<Relationship Id="{0}" Type="{1}/{2}" Target="{3}"/>'.format
        targets = "".join(link(n, links, "worksheet", f"worksheets/{n}.xml") for n in sheets)
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{targets}</Relationships>")
        start = link("b", links, "officeDocument", "xl/workbook.xml")
        book.writestr(
            "_rels/.rels",
            f"<Relationships>{start}</Relationships>",
        )
        for name, rows in sheets.items():
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(
                f"xl/worksheets/{name}.xml",
                f'<worksheet xmlns="{main}"><sheetData>{data}</sheetData></worksheet>',
            )
    return file.getvalue()
