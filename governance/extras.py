"""Lists maskgov's optional packages, and refuses work that needs one that is not installed."""

from importlib import import_module
from typing import NamedTuple

from governance.errors import Refusal


class Extra(NamedTuple):
    needed_by: str
    modules: tuple[str, ...]


# The names are those of pyproject.toml.
EXTRAS = {
    "azure": Extra("Azure Blob Storage", ("adlfs", "azure.identity")),
    "excel": Extra("An Excel workbook", ("openpyxl", "defusedxml")),
    "gcs": Extra("Google Cloud Storage", ("gcsfs",)),
    "keyvault": Extra("Azure Key Vault", ("azure.identity", "azure.keyvault.secrets")),
    "mssql": Extra("SQL Server", ("pymssql",)),
    "mysql-replication": Extra("Following a JSON column of MySQL", ("pymysqlreplication",)),
    "oracle": Extra("Oracle", ("oracledb",)),
    "parquet": Extra("A Parquet file", ("pyarrow",)),
    "redis": Extra("Redis as the broker", ("redis",)),
    "s3": Extra("Amazon S3", ("s3fs",)),
}


def require_extra(name: str) -> None:
    """Raise a refusal with the command that installs the extra, unless its modules can be imported."""
    extra = EXTRAS[name]
    try:
        for module in extra.modules:
            import_module(module)
    except ImportError:
        raise Refusal(
            f"{extra.needed_by} needs an extra that is not installed. "
            f"Run pip install 'maskgov[{name}]' (in a checkout: make install), and restart maskgov."
        ) from None
