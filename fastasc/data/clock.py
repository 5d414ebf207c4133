"""When a recording began, from what its recorder wrote in the header or in the file's name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from fastasc.data.containers import metadata_of

_AUDIOMOTH = re.compile(
    r"Recorded at (\d\d:\d\d:\d\d) (\d\d)/(\d\d)/(\d{4}) \(UTC(?:([+-])(\d+)(?::(\d+))?)?\)"
)
_GUANO = re.compile(r"^Timestamp:\s*(.+?)\s*$", re.MULTILINE)
_UNPADDED_ZONE = re.compile(r"(?<=[+-])(?=\d:\d\d$)")
"""Song Meters write the zone as -5:00."""
_BWF = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)(\d\d)\D(\d\d)\D(\d\d)")
_BWF_ORIGINATION = slice(320, 338)
_NAME = re.compile(r"(?<!\d)((?:19|20)\d{6})[_$T-](\d{6})(?:[_.](\d{3}))?(?!\d)(Z?)")
_HEX_NAME = re.compile(r"5[89A-F][0-9A-F]{6}|6[0-9A-F]{7}")
"""The first AudioMoths name a file by its Unix time."""


def start_time(path: Path) -> datetime | None:
    """The time at a recording's first sample, or None. It has a zone if the recorder gave one.

    An editor that cuts a file copies its header, so a time in the name comes first. It takes the
    zone of a header that agrees with it.
    """
    named, headed = _in_name(path), next(_in_header(path), None)
    if named is None or (headed and _same_moment(named, headed)):
        return headed
    return named


def _same_moment(named: datetime, headed: datetime) -> bool:
    """A name may be in local time or in UTC."""
    readings = (headed, headed.astimezone(UTC)) if headed.tzinfo else (headed,)
    return any(
        abs(each.replace(tzinfo=None) - named.replace(tzinfo=None)) < timedelta(seconds=1)
        for each in readings
    )


def _in_name(path: Path) -> datetime | None:
    with suppress(ValueError):
        if found := _NAME.search(path.stem):
            day, time, milliseconds, zone = found.groups("0")
            return datetime.fromisoformat(f"{day}T{time}.{milliseconds}{zone}")
    if path.suffix == ".WAV" and _HEX_NAME.fullmatch(path.stem) and not path.stem.isdigit():
        return datetime.fromtimestamp(int(path.stem, 16), UTC)
    return None


def _in_header(path: Path) -> Iterator[datetime]:
    """The times that make sense, the most exact first."""
    chunks = metadata_of(path)
    guano, comment, bwf = (
        chunks.get(name, b"").decode("latin-1") for name in (b"guan", b"ICMT", b"bext")
    )
    with suppress(ValueError):
        if found := _GUANO.search(guano.replace("\0", "")):
            yield datetime.fromisoformat(_UNPADDED_ZONE.sub("0", found[1]))
    with suppress(ValueError):
        if found := _AUDIOMOTH.search(comment):
            time, day, month, year, sign, hours, minutes = found.groups("0")
            offset = timedelta(hours=int(hours), minutes=int(minutes))
            zone = timezone(-offset if sign == "-" else offset)
            yield datetime.fromisoformat(f"{year}-{month}-{day}T{time}").replace(tzinfo=zone)
    with suppress(ValueError):
        if found := _BWF.fullmatch(bwf[_BWF_ORIGINATION]):
            yield datetime.fromisoformat("{}-{}-{}T{}:{}:{}".format(*found.groups()))
