"""A workbook to fill in, for a team that has no export yet. The Import page maps it without a change."""

import io

import xlsxwriter

SHEETS = {
    "Subjects": {
        "id": "The study number. One row a person.",
        "site": "The hospital, if there are several.",
        "date of birth": "A date, or leave the column empty.",
        "date of entry": "When surveillance began.",
        "status": "Such as active, treated, died or lost.",
        "date of exit": "Leave it empty while the person is under surveillance.",
    },
    "Visits": {
        "id": "As in Subjects. One row a visit.",
        "date": "The day of the sample or examination.",
        "PSA (ng/mL)": "A number, or a limit such as <0.1. Add a column for each further marker.",
        "DRE": "T1c, cT2a, normal or abnormal.",
    },
    "Biopsies": {
        "id": "As in Subjects. One row a biopsy, the diagnostic one included.",
        "date": "The day of the biopsy.",
        "Gleason": "3+3, 3+4=7, GG2 or benign.",
    },
}


def template_workbook() -> bytes:
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        bold = book.add_format({"bold": True, "bottom": 1})
        # As text, 007 keeps its zeros; a date that is a real date reads only one way.
        text, day = (book.add_format({"num_format": style}) for style in ("@", "yyyy-mm-dd"))
        for name, columns in SHEETS.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            for at, column in enumerate(columns):
                sheet.set_column(at, at, 18, day if "date" in column else text if column in ("id", "Gleason") else None)
                sheet.write_string(0, at, column, bold)
        guide = book.add_worksheet("Read me")
        guide.set_column(0, 1, 18)
        guide.set_column(2, 2, 80)
        guide.write_row(0, 0, ["Sheet", "Column", "What to enter"], bold)
        lines = [(name, column, advice) for name, columns in SHEETS.items() for column, advice in columns.items()]
        for at, line in enumerate(lines, 1):
            guide.write_row(at, 0, line)
    return buffer.getvalue()
