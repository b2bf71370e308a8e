"""Detection of unsupported formats, which would fail slowly and obscurely if parsed as CSV."""

import re

from rnncast.data.errors import InputError

# Format description -> pattern of the leading bytes (magic number).
FORMAT_SIGNATURES = {
    "PDF": rb"%PDF-",
    "an SQLite database": rb"SQLite format 3\0",
    "an Arrow or Feather file": rb"ARROW1\0|FEA1",
    "an HDF5 or netCDF file": rb"\x89HDF|CDF[\x01\x02\x05]",
    "an ORC file": rb"ORC[^\w,;\t| ]",
    "an Avro file": rb"Obj\x01",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an R data file": rb"RD[AX][23]\n|X\n\0\0",
    "a Stata, SPSS or SAS file": rb"<stata_dta>|\$FL[23]|\0{12}\xc2\xea",
    "an image": rb"\x89PNG|\xff\xd8\xff",
    "packed with bzip2, xz, Zstandard, 7-Zip or RAR": (
        rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a"
    ),
    # A CSV header may be <DATE>,<CLOSE>, but has no closing tag.
    "XML or HTML": rb"(?s)(?:\xef\xbb\xbf)?\s*<(?:\?xml|!|.*</)",
}


def reject_unsupported_formats(data: bytes) -> None:
    for name, signature in FORMAT_SIGNATURES.items():
        if re.match(signature, data[:20_000]):
            raise make_unsupported_format_error(name)


def make_unsupported_format_error(name: str) -> InputError:
    return InputError(
        f"The file is {name}, which rnncast does not read. "
        "Give the table in it as CSV, Parquet, xlsx or JSON records."
    )
