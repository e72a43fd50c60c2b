"""Teaches Schemathesis the services' own media types."""

import json

import schemathesis

from corevault_engine import wire


@schemathesis.serializer(wire.UPLOADS, wire.NPY)
def as_bytes(_, value):
    """Half of the drawn bodies go as they are, and half as the file in a proper frame."""
    data = value if isinstance(value, bytes) else getattr(value, "data", None) or repr(value).encode()
    line = json.dumps({"name": data.decode("latin-1"), "size": len(data), "array": len(data) % 4 == 1})
    return line.encode() + b"\n" + data if len(data) % 2 else data
