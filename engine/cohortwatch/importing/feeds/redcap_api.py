"""Exports from a REDCap project's API. They are asked for as JSON, in which a reply that is cut off cannot be read."""

import json
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPRedirectHandler, build_opener

import pyarrow as pa

from cohortwatch.errors import DataError
from cohortwatch.importing.limits import LIMITS, check_shape, check_size
from cohortwatch.importing.sheets import Sheet, from_columns

SHEET = "REDCap export"


class _Unredirected(HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


@dataclass(frozen=True)
class Project:
    url: str
    token: str = field(repr=False)
    seconds: float

    def dictionary(self) -> list[dict[str, Any]]:
        """A row for each field, the record's id first."""
        return self._export(content="metadata")

    def records(self, labels: bool) -> Sheet:
        """A row for each record, event and repeat. `labels` gives the wording of each choice in place of its code."""
        coding = "label" if labels else "raw"
        rows = self._export(content="record", type="flat", rawOrLabel=coding, exportDataAccessGroups="true")
        header = list(rows[0])
        check_shape(len(rows), len(header), f"The {SHEET}")
        if any(row.keys() != rows[0].keys() for row in rows):
            raise DataError("The rows of REDCap's reply do not all have the same fields, so nothing was loaded.")
        # A repeat's instance is a number, and every other cell is text.
        columns = (["" if row[name] is None else str(row[name]) for row in rows] for name in header)
        return from_columns(SHEET, header, [pa.chunked_array([cells], pa.large_string()) for cells in columns])

    def _export(self, **asked: str) -> list[dict[str, Any]]:
        status, body = self._post({"token": self.token, "format": "json", "returnFormat": "json", **asked})
        check_size("bytes", len(body), "REDCap's reply")
        try:
            reply = json.loads(body)
        except (ValueError, RecursionError):
            reply = None
        if isinstance(reply, dict) and "error" in reply:
            said = " ".join(str(reply["error"]).replace(self.token, "…").split())[:300]
            advice = " Check the token, and its right to export." if status in (401, 403) else ""
            raise DataError(f"REDCap refused, so nothing was loaded. It said: {said}{advice}")
        if status != 200:
            raise DataError(
                f"{self.url} answered with HTTP status {status}, so nothing was loaded. "
                "Check that it is the address of REDCap's API, which ends in /api/."
            )
        if not isinstance(reply, list) or not all(isinstance(row, dict) for row in reply):
            raise DataError("REDCap's reply is empty, cut off or not an export, so nothing was loaded. Try again.")
        if not reply or not reply[0]:
            raise DataError("REDCap gave no rows, so nothing was loaded. Check what the token's user may export.")
        return reply

    def _post(self, form: dict[str, str]) -> tuple[int, bytes]:
        try:
            try:
                reply = build_opener(_Unredirected).open(self.url, urlencode(form).encode(), self.seconds + 1)
            except HTTPError as refusal:
                reply = refusal
            with reply:
                return reply.status, reply.read(LIMITS["bytes"] + 1)
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", type(error).__name__)
            raise DataError(
                f"{self.url} cannot be reached, or its reply was cut off ({reason}), so nothing was loaded."
            ) from None
