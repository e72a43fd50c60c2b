"""What the audit asks of the catalog: a few images to study, and room for its latest reports."""

import math
import random

from sqlalchemy import Connection, func, select

from corevault_engine.catalog import lookup
from corevault_engine.catalog.entries import Image
from corevault_engine.catalog.schema import audits, images

REPORTS_KEPT = 100
MAX_STUDIED_VALUES = 100_000_000  # of one image: larger ones take too long to decode


def some_images_with_cores(connection: Connection, count: int) -> list[Image]:
    """Up to `count`, from random places in the table, in a time that does not grow with it."""
    row = images.c.row
    first, last = (connection.scalar(select(end(row))) or 0 for end in (func.min, func.max))
    rows = random.sample(range(first, last + 1), min(last + 1 - first, 50 * count))
    found = map(lookup.to_image, connection.execute(lookup.IMAGES.where(lookup.LIVE, row.in_(rows))))
    fit = [
        image
        for image in found
        if image.details.kind == "cores" and math.prod(image.details.shape) <= MAX_STUDIED_VALUES
    ]
    return random.sample(fit, min(len(fit), count))


def save(connection: Connection, created: float, report: str) -> int:
    """The report's id. The oldest reports make way for it."""
    insert = audits.insert().values(created=created, report=report)
    number: int = connection.execute(insert.returning(audits.c.id)).scalar_one()
    connection.execute(audits.delete().where(audits.c.id <= number - REPORTS_KEPT))
    return number


def load(connection: Connection, number: int) -> str | None:
    report: str | None = connection.scalar(select(audits.c.report).where(audits.c.id == number))
    return report


def recent(connection: Connection, count: int) -> list[tuple[int, float, str]]:
    """Ids, times and reports, the newest first."""
    query = select(audits).order_by(audits.c.id.desc()).limit(count)
    return [(row.id, row.created, row.report) for row in connection.execute(query)]
