"""A file's format, judged by its content."""

import re

_SIGNATURES = re.compile(
    rb"""
      (?P<dicom> .{128} DICM )  # first, as the 128 bytes may be a TIFF header
    | (?P<png>   \x89PNG\r\n\x1a\n )
    | (?P<jpeg>  \xff\xd8\xff )
    | (?P<tiff>  II[*+]\0 | MM\0[*+] )
    | (?P<gif>   GIF8[79]a )
    | (?P<webp>  RIFF .{4} WEBP )
    | (?P<avif>  .{4} ftyp (?:.{4}){0,6}? avi[fs] )
    | (?P<heic>  .{4} ftyp (?:hei[cxms]|hev[cx]|m[is]f1) )
    | (?P<bmp>   BM .{12} [\x0c\x28\x34\x38\x40\x6c\x7c] \0\0\0 )
    | (?P<jp2>   \0\0\0\x0cjP\x20\x20 | \xff\x4f\xff\x51 )
    | (?P<pnm>   P[1-6] \s+ [\d#] )
    """,
    re.VERBOSE | re.DOTALL,
)
# Old scanners write no preamble, and start with an element of the identifying group.
_BARE_DICOM = re.compile(rb"\x08\0[\0\x01\x05\x08\x16]\0.{4,500}?1\.2\.840\.10008\.", re.DOTALL)


def sniff(file: bytes) -> str | None:
    if match := _SIGNATURES.match(file):
        return match.lastgroup
    return "dicom" if _BARE_DICOM.match(file) else None
