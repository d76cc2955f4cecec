"""A text file, gzipped or not, as decoded text and as the rows of a CSV file."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import filterfalse, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from gpu_ensembles.tables.options import ReadOptions, TableError, check_unpacked_size

UNICODE = ["utf-8", "utf-8-sig", "utf-16"]
SEPARATORS = [",", ";", "\t", "|", " "]
BLOCK_BYTES = 2**22
SAMPLE_BYTES = 2**18
# How files begin that are packed in a format other than gzip.
_PACKED = {
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\x00",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "7z": rb"7z\xbc\xaf\x27\x1c",
}


class TextFile:
    """`streamed` says that only a part of the file at a time will be held in memory."""

    def __init__(self, path: Path, options: ReadOptions, streamed: bool, notes: list[str]) -> None:
        import chardet  # slow to import, and of no use for Parquet

        with open(path, "rb") as raw:
            head = raw.read(16)
        for name, signature in _PACKED.items():
            if re.match(signature, head):
                raise TableError(f"{path} is compressed with {name}. Unpack it, or use gzip.")
        self.path, self.compression = path, "gzip" if head.startswith(b"\x1f\x8b") else None
        found = chardet.detect(
            self._scan(streamed),
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            prefer_superset=True,
            include_encodings=[*UNICODE, options.code_page] if options.code_page else None,
            no_match_encoding="utf-8",
        )["encoding"]
        not_text = TableError(f"{path} is not a table. If it is text, give its --encoding.")
        if not (encoding := options.encoding or found):
            raise not_text
        self.encoding = codecs.lookup(encoding).name
        # Unicode is recognised for certain, whereas a code page is only the likeliest.
        self.code_page = None if options.encoding or self.encoding in UNICODE else found
        if self.code_page:
            notes.append(f"Read the text as {found}. If it looks garbled, give --encoding.")
        with self.open_text(newline=None) as file:
            self.start = file.read(SAMPLE_BYTES)
        if self.start.count("\0") > len(self.start) / 4:
            raise not_text

    def open_bytes(self) -> IO[bytes]:
        return io.BufferedReader(pa.input_stream(self.path, self.compression))

    def open_text(self, newline: str | None = "") -> IO[str]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        return io.TextIOWrapper(self.open_bytes(), encoding, newline=newline)

    def _scan(self, streamed: bool) -> bytes:
        """Refuse a file that unpacks to too much, and return a sample that shows its encoding."""
        cells, n_bytes = list[bytes](), 0
        with self.open_bytes() as file:
            while block := file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES):
                if not cells and block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    cells = [block[:2]]  # UTF-16 cannot be cut into cells byte by byte
                elif not cells and not block.isascii():
                    cells = list(filterfalse(bytes.isascii, re.split(b"[,;\0-\x1f]", block)))
                if self.compression:
                    # Of a streamed file, only the longest line must fit.
                    ends_line = streamed and re.search(b"[\r\n]", block)
                    n_bytes = 0 if ends_line else n_bytes + len(block)
                    check_unpacked_size(self.path, n_bytes)
                elif cells:
                    break
        # Digits and repeated cells would drown the few words that tell code pages apart.
        # The last cell gets a comma too, or its final byte could pass for UTF-8 that was cut short.
        return b"".join(cell + b", " for cell in dict.fromkeys(cells))

    def read(self) -> str:
        self._scan(streamed=False)
        with self.open_text(newline=None) as file:
            return file.read()

    def find_dialect(self, separator: str | None, expected: Collection[str] = ()) -> None:
        """Prepare to read the file as CSV, with this separator if one is given.

        A first line that is just one of the `expected` names heads a single column.
        """
        import clevercsv  # slow to import

        with self.open_text() as file:
            sample = "".join(file.readlines(2**15)[:100] + list(islice(file, 3)))
        # Padding around another separator would make the space look like one.
        tight = re.sub(r" *([,;|\t]) *", r"\1", sample.replace("\0", ""))
        # In a single column of text, too, the spaces would pass for separators.
        is_single = sample.partition("\n")[0].strip() in expected
        candidates = [separator] if separator else SEPARATORS[:-1] if is_single else SEPARATORS
        dialect = clevercsv.Sniffer().sniff(tight, candidates) if sample.strip() else None
        separator = separator or (dialect and dialect.delimiter) or ","
        quote = "'" if dialect and dialect.quotechar == "'" else '"'
        escape = "\\" if dialect and dialect.escapechar == "\\" else None
        padded_quote = re.search(f"{re.escape(separator)} +{quote}", sample)
        self.set_dialect(separator, quote, escape, separator == " " or padded_quote is not None)

    def set_dialect(
        self, separator: str, quote: str = '"', escape: str | None = None, padded: bool = False
    ) -> None:
        """`padded` says that the spaces after a separator are no part of the cell."""
        self.separator, self.quote, self.escape, self.padded = separator, quote, escape, padded
        self.suits_arrow = not padded and self.encoding.startswith("utf-8")

    def reader(self, file: Iterable[str]) -> Any:
        csv.field_size_limit(2**31 - 1)
        return csv.reader(
            (line.strip() + "\n" for line in file) if self.separator == " " else file,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.padded,
        )

    def rows(self) -> Iterator[list[str]]:
        with self.open_text() as file:
            yield from self.reader(file)

    def fast_blocks(self, start: int, width: int) -> Iterator[pa.Table]:
        """The rows after the first `start`, read by Arrow many times faster than by `rows`.

        This needs `suits_arrow`, and raises `ArrowInvalid` at a row of another width.
        """
        with self.open_text() as file:
            reader = self.reader(file)
            list(islice(reader, start))
            n_lines = reader.line_num
        names = [str(j) for j in range(width)]
        read = pa.csv.ReadOptions(column_names=names, skip_rows=n_lines, block_size=BLOCK_BYTES)
        parse = pa.csv.ParseOptions(
            delimiter=self.separator,
            quote_char=self.quote,
            escape_char=self.escape or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
        )
        convert = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        stream = pa.input_stream(self.path, self.compression)
        yield from map(pa.table, pa.csv.open_csv(stream, read, parse, convert))
