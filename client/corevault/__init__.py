"""Image datasets on storage that you do not trust."""

import importlib
from types import ModuleType

from corevault._dataset import Dataset, Sample
from corevault._export import GetReport
from corevault._report import PutReport
from corevault._vault import Vault, connect, create, recover
from corevault_engine.access import NewToken, TokenInfo
from corevault_engine.audit.report import AuditReport
from corevault_engine.errors import (
    BadInput,
    Conflict,
    Corrupt,
    DiskFull,
    Error,
    Forbidden,
    InvalidArgument,
    MissingExtra,
    MissingKey,
    NewerFormat,
    NotFound,
    SnapshotExpired,
    TooLarge,
    Unauthorized,
    Unavailable,
    WrongKey,
)
from corevault_engine.inference.predictions import Prediction
from corevault_engine.results import (
    CompactReport,
    DatasetInfo,
    HealthReport,
    ImageInfo,
    RecoverReport,
    Status,
    WriteResult,
)

__all__ = [
    "AuditReport",
    "BadInput",
    "CompactReport",
    "Conflict",
    "Corrupt",
    "Dataset",
    "DatasetInfo",
    "DiskFull",
    "Error",
    "Forbidden",
    "GetReport",
    "HealthReport",
    "ImageInfo",
    "InvalidArgument",
    "MissingExtra",
    "MissingKey",
    "NewToken",
    "NewerFormat",
    "NotFound",
    "Prediction",
    "PutReport",
    "RecoverReport",
    "Sample",
    "SnapshotExpired",
    "Status",
    "TokenInfo",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Vault",
    "WriteResult",
    "WrongKey",
    "connect",
    "create",
    "recover",
]


def __getattr__(name: str) -> ModuleType:
    """These modules are slow to import, so they load on first use."""
    if name in ("codec", "ray", "robustness", "tensor", "torch"):
        return importlib.import_module(f"corevault.{name}")
    raise AttributeError(f"module 'corevault' has no attribute {name!r}")
