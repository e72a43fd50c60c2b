"""An image as quantized tensor-network cores, with no vault: pixels to bytes and back."""

from corevault_engine.codec import Coded, cores, decode, decode_many, encode, encode_many, to_pixels

__all__ = ["Coded", "cores", "decode", "decode_many", "encode", "encode_many", "to_pixels"]
