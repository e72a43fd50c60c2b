"""The summary of a bulk put."""

from dataclasses import dataclass, field

from corevault_engine.images.items import Notice, Refusal
from corevault_engine.results import WriteResult


@dataclass
class PutReport:
    cores: int = 0
    exact: int = 0
    attachments: int = 0
    skipped: int = 0  # there already
    relabelled: int = 0  # there already, and `overwrite` changed the label or metadata
    other_labels: int = 0  # there already, with a label or metadata that differ and were kept
    turned: int = 0  # stored, and read upright by their EXIF orientation
    source_bytes: int = 0  # of what was stored
    record_bytes: int = 0
    lowest_psnr: float | None = None
    degraded: bool = False  # some stores lack some of it until `repair`
    refused: list[Refusal] = field(default_factory=list)  # (name, error)
    notices: list[str] = field(default_factory=list)

    def add(self, result: WriteResult | Refusal | Notice) -> None:
        if isinstance(result, Refusal):
            self.refused.append(Refusal(result.name, result.error.without_frames()))
        elif isinstance(result, Notice):
            self.notices.append(result.message)
        else:
            self._add_write(result)

    def _add_write(self, result: WriteResult) -> None:
        self.degraded |= result.degraded
        self.other_labels += result.other_label
        if result.outcome == "relabelled":
            self.relabelled += 1
        elif result.outcome == "skipped" or not (info := result.info):
            self.skipped += 1
        else:
            self.cores += info.kind == "cores"
            self.exact += info.kind == "exact"
            self.attachments += info.kind == "attachment"
            self.turned += info.orientation != 1
            self.source_bytes += info.source_size
            self.record_bytes += info.size
            if info.psnr is not None:
                self.lowest_psnr = min(info.psnr, self.lowest_psnr or info.psnr)
