"""Read the rows of a Parquet file, with their types."""

import glob
import json
from collections.abc import Iterator
from pathlib import Path

import duckdb

from halo_cli.base.errors import BadInput
from halo_cli.case.text import MEGABYTE, InputRow

_ROWS = "SELECT to_json(halo_row) FROM read_parquet(?, hive_partitioning = false) AS halo_row"
# pandas writes a table's index under this name.
_INDEX = "__index_level_0__"


def parquet_rows(path: Path, max_bytes: int) -> Iterator[InputRow]:
    """Yield each row with its `file:row`. A date becomes text, and a missing number becomes null."""
    size = 0
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            rows = db.execute(_ROWS, [glob.escape(str(path.absolute()))])
            for number, (text,) in enumerate(iter(rows.fetchone, None), 1):
                size += len(text)
                if size > max_bytes:
                    raise BadInput(f"{path}: unpacked, it is over the limit of {max_bytes // MEGABYTE} MB.")
                row = json.loads(text, parse_constant=lambda name: None)
                row.pop(_INDEX, None)
                yield f"{path}:{number}", row
    except duckdb.Error as error:
        raise BadInput(
            f"{path}: this is no Parquet file that HALO can read. {str(error).splitlines()[0]}"
        ) from None
