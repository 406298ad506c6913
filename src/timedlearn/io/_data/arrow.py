"""Parquet and Feather, through pyarrow. Their columns have types; text still gets CSV's rules."""

from importlib import import_module
from typing import Any

from timedlearn._table import listed, warn
from timedlearn.io._data.content import unpacked_limit
from timedlearn.io._data.sheet import Options, Sheet, check_size, needed, too_large

_PARQUET, _FEATHER = b"PAR1\x15", b"ARROW1\0\0"


def is_arrow(data: bytes) -> bool:
    return data.startswith((_PARQUET, _FEATHER))


def arrow_sheet(source: str, data: bytes, options: Options) -> Sheet:
    """Open a Parquet or Feather file."""
    is_feather = data.startswith(_FEATHER) or options.format == "feather"
    what = "a Feather file" if is_feather else "a Parquet file"
    pyarrow = needed("pyarrow", "parquet", f"{source} is {what}, which")
    try:
        table = _read(source, pyarrow.py_buffer(data), is_feather, options.max_bytes)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"{source} cannot be read as {what}: {error}") from None
    nested = [field.name for field in table.schema if pyarrow.types.is_nested(field.type)]
    try:
        frame = table.drop_columns(nested).to_pandas()
    except (pyarrow.ArrowException, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{source} is damaged: {error}") from None
    if nested:
        warn(f"{source}: the columns {listed(nested)} hold lists or records, and are left out.")
    if frame.empty:
        raise ValueError(f"{source} holds no rows of data.")
    # pandas' index is no feature, but one with a name can still be kept or be the target.
    index = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(index) if index else frame
    names = list(map(str, frame.columns))
    frame = frame.set_axis(range(len(names)), axis=1).reset_index(drop=True)
    kinds = {column: "category" for column, kind in enumerate(frame.dtypes) if kind == "category"}
    return Sheet(source, names, lambda _: frame, True, skipped=range(len(index)), kinds=kinds)


def _read(source: str, buffer: Any, is_feather: bool, max_bytes: int) -> Any:
    """Check the size that the file declares, and then the size that it takes, batch by batch."""
    pyarrow, dataset = import_module("pyarrow"), import_module("pyarrow.dataset")
    format = dataset.IpcFileFormat() if is_feather else dataset.ParquetFileFormat()
    file = format.make_fragment(buffer)
    check_size(source, file.count_rows(), len(file.physical_schema), max_bytes)
    limit = unpacked_limit(buffer, max_bytes)
    if not is_feather and sum(group.total_byte_size for group in file.row_groups) > limit:
        raise too_large(f"{source}: its unpacked size", limit)
    batches, size = [], 0
    n_rows = 2**30 if is_feather else 2**14  # slices of a Feather batch would each count it whole
    for batch in file.to_batches(batch_size=n_rows, batch_readahead=0, use_threads=False):
        batches.append(batch)
        if (size := size + batch.get_total_buffer_size()) > max_bytes:
            raise too_large(f"{source}: its unpacked size", max_bytes)
    return pyarrow.Table.from_batches(batches, file.physical_schema)
