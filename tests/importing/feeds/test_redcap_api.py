"""Against a stand-in that gives the replies of REDCap's metadata and record exports."""

import csv
import json
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pandas as pd
import pytest

from cohortwatch.errors import DataError, SpecError
from cohortwatch.store.cached import records_of
from tests.importing.feeds.clinic_tables import SUBJECTS, VISITS, command, files_holding, load_mapping, snapshots

TOKEN = "0123456789ABCDEF" * 2
_KEYS = ("field_name", "form_name", "field_type", "field_label", "text_validation_type_or_show_slider_number")
DICTIONARY = [
    dict(zip((*_KEYS, "identifier"), row, strict=True))
    for row in (
        ("study_no", "baseline", "text", "Study number", "", ""),
        ("kin", "baseline", "text", "Next of kin", "", "y"),
        ("diagnosed", "baseline", "text", "Diagnosis", "date_dmy", ""),
        ("volume", "baseline", "text", "<b>Prostate volume</b>", "number", ""),
        ("status", "baseline", "radio", "Status", "", ""),
        ("last_seen", "baseline", "text", "Last seen", "date_dmy", ""),
        ("psa_date", "blood", "text", "Taken", "date_dmy", ""),
        ("psa", "blood", "text", "PSA", "number", ""),
        ("bx_date", "biopsy", "text", "Biopsy", "date_dmy", ""),
        ("gleason", "biopsy", "dropdown", "Gleason score", "", ""),
    )
]
CODES = {"active": "1", "treated": "2", "3+3": "1", "3+4": "2"}


def project_rows(labels=True):
    own = ["redcap_repeat_instrument", "redcap_repeat_instance", "redcap_data_access_group"]
    blank = dict.fromkeys(["study_no", *own, *(field["field_name"] for field in DICTIONARY)], "")
    rows = []
    for man in SUBJECTS:
        first = blank | {"study_no": str(man["id"]), "redcap_data_access_group": man["site"]}
        rows.append(first | {key: str(man[key]) for key in man.keys() & blank} | {"kin": f"Kin {man['id'] % 2}"})
        visits = [visit for visit in VISITS if visit["id"] == man["id"]]
        for number, visit in enumerate(visits, 1):
            repeat = {"redcap_repeat_instrument": "blood", "redcap_repeat_instance": number}
            rows.append(first | repeat | {"psa_date": str(visit["taken"]), "psa": str(visit["psa"])})
        repeat = {"redcap_repeat_instrument": "biopsy", "redcap_repeat_instance": 1}
        rows.append(first | repeat | {"bx_date": str(visits[3]["taken"]), "gleason": "3+3" if man["id"] % 4 else "3+4"})
    return rows if labels else [{key: CODES.get(cell, cell) for key, cell in row.items()} for row in rows]


class Api(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        assert form["format"] == form["returnFormat"] == "json"
        if form["token"] != TOKEN:
            status, reply = 403, {"error": "You do not have permissions to use the API"}
        elif form["content"] == "metadata":
            status, reply = 200, self.server.dictionary
        else:
            status, reply = 200, self.server.rows(form["rawOrLabel"] == "label")
        status, body = self.server.spoil(status, json.dumps(reply).encode())
        self.send_response(status)
        self.send_header("Location", "/moved/")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("REDCAP_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/api/"
        server.dictionary, server.rows, server.spoil = DICTIONARY, project_rows, lambda *reply: reply
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def proposed(api, folder):
    command("redcap", api.url, "--out", folder / "proposed.toml")
    return tomllib.loads((folder / "proposed.toml").read_text(encoding="utf-8"))["cohort"]


def test_the_proposed_mapping_loads_the_project_as_its_exported_file_does(api, store, tmp_path):
    keys = proposed(api, tmp_path)
    assert (keys["id"], keys["time"], keys["covariates"]) == (["study_no"], ["psa_date", "bx_date"], ["volume"])
    assert keys["labels"]["volume"] == "Prostate volume" and keys["events"] == {"treatment": ["treated"]}
    said = command("import", "clinic", "--mapping", tmp_path / "proposed.toml")
    records = records_of(store, snapshots(store)[0])
    assert (len(records.people), len(records.measurements), len(records.biopsies)) == (40, 160, 40)
    assert set(records.people["site"]) == {"North", "Zürich"}

    pd.DataFrame(project_rows()).to_csv(tmp_path / "export.csv", index=False)
    assert "has these data already" in command("import", "clinic", tmp_path / "export.csv")
    assert "has these data already" in command("import", "clinic")
    assert TOKEN not in said and not files_holding(TOKEN, tmp_path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda status, body: (200, body[: len(body) // 2]), "cut off"),
        (lambda status, body: (200, b""), "empty"),
        (lambda status, body: (200, b"[]"), "no rows"),
        (lambda status, body: (200, b"<html>Down for maintenance</html>"), "not an export"),
        (lambda status, body: (200, b'{"error": "REDCap ran out of server memory."}'), "server memory"),
        (lambda status, body: (400, json.dumps({"error": f"{TOKEN} is not valid"}).encode()), "… is not valid"),
        (lambda status, body: (500, b""), "status 500"),
        (lambda status, body: (302, b""), "status 302"),
    ],
)
def test_a_bad_reply_changes_nothing(api, store, tmp_path, spoil, message):
    load_mapping(tmp_path, **proposed(api, tmp_path))
    before, api.spoil = snapshots(store), spoil
    with pytest.raises(DataError, match=message):
        command("import", "clinic")
    assert snapshots(store) == before


def test_a_refused_token_a_silent_server_and_plain_http(api, store, tmp_path, monkeypatch):
    keys = proposed(api, tmp_path)
    with pytest.raises(SpecError, match="https"):
        load_mapping(tmp_path, **keys | {"redcap_url": "http://redcap.invalid/api/"})
    monkeypatch.setenv("REDCAP_TOKEN", "F" * 32)
    with pytest.raises(DataError, match=r"permissions.*Check the token"):
        load_mapping(tmp_path, **keys)
    given_up = threading.Event()
    api.spoil = lambda *reply: given_up.wait() and reply
    with pytest.raises(DataError, match="did not answer"):
        load_mapping(tmp_path, **keys, feed_timeout=0.1)
    given_up.set()
    assert not snapshots(store)


@pytest.mark.parametrize("name", ["covican", "redcapr_vignette_repeating", "redcapr_repeating_instruments_sparse"])
def test_real_projects_get_a_proposal_without_their_identifiers(api, reference, tmp_path, name):
    def rows(kind):
        with (reference / f"exports/redcap/{name}_{kind}.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))

    header, *records = rows("data")
    places = dict(zip((*_KEYS, "identifier"), (0, 1, 3, 4, 7, 10), strict=True))
    api.dictionary = [{key: row[at] for key, at in places.items()} for row in rows("dictionary")[1:]]
    api.rows = lambda labels: [dict(zip(header, row, strict=True)) for row in records]
    keys = proposed(api, tmp_path)
    assert keys["id"] == [api.dictionary[0]["field_name"]]
    identifiers = {field["field_name"] for field in api.dictionary if field["identifier"] == "y"}
    assert not identifiers & {*keys["covariates"], *keys.get("markers", ())}
