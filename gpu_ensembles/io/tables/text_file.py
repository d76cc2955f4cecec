"""CSV and its relatives as rows of text. All that the libraries leave undone is here."""

import codecs
import csv
import gzip
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from gpu_ensembles.io.tables.options import ReadOptions, TableError

# In order of preference. Given every code page, the detector mistakes one for another.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SEPARATORS = [",", ";", "\t", "|", " "]
BLOCK_BYTES = 2**22


class TextFile:
    def __init__(self, path: Path, gzipped: bool, options: ReadOptions) -> None:
        import clevercsv  # slow to import, and of no use for Parquet

        self._path, self._gzipped = path, gzipped
        self.encoding = codecs.lookup(options.encoding or self._detect_encoding()).name
        with self._open_text() as file:
            sample = "".join(file.readlines(2**15)[:100] + list(islice(file, 3)))
        if sample.count("\0") > len(sample) / 4:
            raise TableError(self._not_text())
        # Padding around another separator would make the space look like one.
        tight = re.sub(r" *([,;|\t]) *", r"\1", sample.replace("\0", ""))
        candidates = [options.separator] if options.separator else SEPARATORS
        dialect = clevercsv.Sniffer().sniff(tight, candidates) if sample.strip() else None
        self.separator = options.separator or (dialect and dialect.delimiter) or ","
        self._quote = "'" if dialect and dialect.quotechar == "'" else '"'
        self._escape = "\\" if dialect and dialect.escapechar == "\\" else None
        padded_quote = re.search(f"{re.escape(self.separator)} +{self._quote}", sample)
        self._padded = self.separator == " " or padded_quote is not None

    def _open_bytes(self) -> IO[bytes] | gzip.GzipFile:
        return gzip.open(self._path) if self._gzipped else open(self._path, "rb")

    def _open_text(self) -> IO[str]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        return io.TextIOWrapper(self._open_bytes(), encoding, newline="")

    def _detect_encoding(self) -> str:
        import charset_normalizer

        with self._open_bytes() as file:
            # Only a part with more than ASCII in it says anything.
            while (sample := file.read(2**18)) and sample.isascii():
                pass
            if not sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                sample += file.readline()
        matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=100)
        fitting = {name for match in matches for name in match.could_be_from_charset}
        if not fitting:
            raise TableError(self._not_text())
        return min(fitting, key=ENCODINGS.index)

    def _not_text(self) -> str:
        return (
            f"{self._path} is not a table in UTF-8, UTF-16 or Windows-1252 text. "
            "If it is text, name its encoding with --encoding."
        )

    def _reader(self, file: IO[str]) -> Any:
        csv.field_size_limit(2**31 - 1)
        return csv.reader(
            (line.strip() + "\n" for line in file) if self.separator == " " else file,
            delimiter=self.separator,
            quotechar=self._quote,
            escapechar=self._escape,
            skipinitialspace=self._padded,
        )

    def rows(self) -> Iterator[list[str]]:
        with self._open_text() as file:
            yield from self._reader(file)

    def clean_blocks(self, start: int, width: int) -> Iterator[pa.Table | None]:
        """The rows after the first `start`, many times faster than `rows`.

        None, the last item if it comes, means that the remaining rows must come from `rows`.
        """
        if self._padded or self.encoding != "utf-8":
            yield None
            return
        with self._open_text() as file:
            reader = self._reader(file)
            list(islice(reader, start))
            n_lines = reader.line_num
        names = [str(j) for j in range(width)]
        read = pa.csv.ReadOptions(column_names=names, skip_rows=n_lines, block_size=BLOCK_BYTES)
        parse = pa.csv.ParseOptions(
            delimiter=self.separator,
            quote_char=self._quote,
            escape_char=self._escape or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
        )
        convert = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        stream = pa.input_stream(self._path, compression="gzip" if self._gzipped else None)
        try:
            for batch in pa.csv.open_csv(stream, read, parse, convert):
                yield pa.table(batch)
        except pa.ArrowInvalid:
            yield None
