"""The stated limits. Input past one is refused at once, by name."""

MAX_PIXELS = 300_000_000
MAX_FILE_BYTES = 1 << 30
MAX_NAME_BYTES = 1024
MAX_LABEL_BYTES = 1024
MAX_METADATA_BYTES = 64 << 10
MAX_METADATA_DEPTH = 64
MAX_STORES = 32
