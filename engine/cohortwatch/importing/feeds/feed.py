"""Where a mapping's tables come from, and fetching them all or not at all."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Self, TypeVar

from cohortwatch.cohort.mapping import REDCAP, SQL, ColumnMapping, Connections, is_fed, several
from cohortwatch.errors import DataError, SpecError
from cohortwatch.importing.feeds import database, redcap_api
from cohortwatch.importing.formats import open_sheet
from cohortwatch.importing.sheets import Sheet

Mapping = TypeVar("Mapping", bound=ColumnMapping)
Answer = TypeVar("Answer")


class Feed(Connections):
    """tables: for each sheet's name, the query, project or file that fills it. No secret is held, only its name."""

    tables: dict[str, str]

    @classmethod
    def of(cls, mapping: ColumnMapping) -> Self | None:
        """None for a mapping of files alone."""
        if not any(map(is_fed, mapping.files)):
            return None
        connections = {key: getattr(mapping, key) for key in Connections.model_fields}
        return cls(tables={_sheet_name(mapping, table): table for table in mapping.files}, **connections)

    def applied_to(self, mapping: Mapping) -> Mapping:
        """The mapping of the fetched sheets. It names no source, so it may be saved, shown and edited in a browser."""
        named = mapping.with_files({table: name for name, table in self.tables.items()})
        return named.model_copy(update=dict(Connections()))

    def sheets(self, mapping: ColumnMapping) -> list[Sheet]:
        """`mapping` says how cells are to be read. Raises DataError unless every table arrives whole, with rows."""
        queries = {name: table.removeprefix(SQL) for name, table in self.tables.items() if table.startswith(SQL)}
        found = []
        if queries:
            url = secret(self.database)
            found += self.in_time("The database", lambda: database.query(url, queries, self.feed_timeout))
        if REDCAP in self.tables.values():
            project = self.project()
            found.append(self.in_time("REDCap", lambda: project.records(mapping.value_labels)))
        if empty := [sheet.name for sheet in found if not len(sheet)]:
            raise DataError(f"The {empty[0]} gave no rows, so nothing was loaded. Check what the account may read.")
        return found + [
            replace(open_sheet(table, several(mapping.id), mapping.value_labels, mapping.encoding), name=name)
            for name, table in self.tables.items()
            if not is_fed(table)
        ]

    def project(self) -> redcap_api.Project:
        return redcap_api.Project(str(self.redcap_url), secret(self.redcap), self.feed_timeout)

    def in_time(self, source: str, fetch: Callable[[], Answer]) -> Answer:
        """Drivers have no timeout in common, and a socket's does not stop a reply that trickles."""
        answer: Future[Answer] = Future()

        def work() -> None:
            try:
                answer.set_result(fetch())
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        try:
            return answer.result(self.feed_timeout)
        except TimeoutError:
            raise DataError(
                f"{source} did not answer within {self.feed_timeout:g} seconds, so nothing was loaded. "
                "Try again, or raise `feed_timeout`."
            ) from None


def secret(variable: str | None) -> str:
    if not (value := os.environ.get(variable or "", "").strip()):
        raise SpecError(f"The environment variable {variable} is not set. Set it for the account that runs the load.")
    return value


def _sheet_name(mapping: ColumnMapping, table: str) -> str:
    if table == REDCAP:
        return redcap_api.SHEET
    return f"{mapping.role_of(table)} {'query' if is_fed(table) else 'file'}"
