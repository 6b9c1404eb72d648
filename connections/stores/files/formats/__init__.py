"""One module for each format. A file's ending says which it is."""

from connections.catalogue import Selection
from connections.stores.files.formats.base import File, FileBlueprint, FileFormat, FileSink, FileSource, is_gzip
from connections.stores.files.formats.csv.format import Csv
from connections.stores.files.formats.excel.format import Excel
from connections.stores.files.formats.fixed import FixedWidth
from connections.stores.files.formats.jsonl import JsonLines
from connections.stores.files.options import FileOptions
from governance.extras import require_extra


class Parquet(FileFormat):
    """The Parquet module is loaded on first use, since pyarrow is an extra."""

    endings = (".parquet", ".parq")
    is_text = False

    def sources(self, file: File, options: FileOptions, selected: Selection) -> dict[str, FileSource | None]:
        require_extra("parquet")
        from connections.stores.files.formats.parquet import ParquetSource

        return {file.name: ParquetSource(file)}

    def sink(self, blueprint: FileBlueprint) -> FileSink:
        require_extra("parquet")
        from connections.stores.files.formats.parquet import ParquetSink

        return ParquetSink(blueprint)


FORMATS: dict[str, FileFormat] = {
    "csv": Csv(),
    "parquet": Parquet(),
    "jsonl": JsonLines(),
    "xlsx": Excel(),
    "fixed": FixedWidth(),
}
PLAIN_ENDINGS = (".txt", ".dat")
"""These endings do not tell the format, so the address must."""


def ending_of(name: str) -> str:
    """Return the ending of a file's name, such as .csv or .CSV.gz."""
    plain = name[:-3] if is_gzip(name) else name
    return name[plain.rfind(".") :] if "." in plain.rpartition("/")[2] else ""


def format_of(name: str, options: FileOptions) -> FileFormat | None:
    ending = ending_of(name).lower().removesuffix(".gz")
    if ending in PLAIN_ENDINGS:
        ending = usual_ending(options).removesuffix(".gz").replace(".txt", ".fwf") if options.format else ""
        return next((found for found in FORMATS.values() if ending in found.endings and found.is_text), None)
    return next((f for f in FORMATS.values() if ending in f.endings and (f.is_text or not is_gzip(name))), None)


def usual_ending(options: FileOptions) -> str:
    return "." + (options.format or "csv").replace("fixed", "txt")
