"""Sections as a notebook or a terminal prints them."""

from html import escape

from cohortwatch.present.section import Section, cells


def as_text(title: str, section: Section) -> str:
    blocks = ["\n".join([*section.alerts, title, *_lead(section)])]
    blocks += [f"{table.title}\n{cells(table).to_string(index=False)}" for table in section.tables]
    return "\n\n".join(filter(None, [*blocks, "\n".join([*section.warnings, *section.notes])]))


def as_html(title: str, section: Section) -> str:
    blocks = [f"<p><b>{escape(alert)}</b></p>" for alert in section.alerts]
    blocks += [f"<h4>{escape(title)}</h4>", f"<p>{'<br>'.join(map(escape, _lead(section)))}</p>"]
    for table in section.tables:
        blocks += [f"<p><b>{escape(table.title)}</b></p>", cells(table).to_html(index=False, border=0)]
    notes = (f"<p><small>{escape(note)}</small></p>" for note in (*section.warnings, *section.notes))
    return "\n".join([*blocks, *notes])


def _lead(section: Section) -> list[str]:
    figures = [f"{one.label}: {one.value}" + (f". {one.note}" if one.note else "") for one in section.figures]
    return [*figures, section.text] if section.text else figures
