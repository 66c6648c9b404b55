#let report = json("report.json")
#let accent = rgb("#0072B2")
#let muted = rgb("#5A6068")
#let rule = 0.4pt + rgb("#D5D8DC")
#let small(body) = text(size: 7.5pt, fill: muted, body)

#set document(title: report.title)
#set text(font: ("Liberation Sans", "Arial", "Helvetica", "DejaVu Sans"), size: 9pt, lang: "en")
#set par(spacing: 0.9em)
#set block(spacing: 0.9em)
#set page(paper: "a4", margin: (x: 15mm, top: 15mm, bottom: 21mm), footer: context grid(
  columns: (1fr, auto), gutter: 8mm,
  small(report.stamp), small(counter(page).display("1 / 1", both: true)),
))
#show heading: set text(size: 12.5pt, fill: accent)
#show heading: set block(above: 1.3em, below: 0.7em)

#let caption(title) = if title != "" { block(sticky: true, above: 1.2em, below: 0.6em, strong(title)) }

#let figures(items, sticky) = {
  let rows = calc.ceil(items.len() / 7)
  block(breakable: false, sticky: sticky, grid(
    columns: (1fr,) * calc.ceil(items.len() / rows), inset: 6pt, stroke: 3pt + white,
    ..items.map(one => grid.cell(fill: rgb("#F1F4F7"), stack(
      spacing: 5pt, text(size: if one.value.len() > 12 { 10.5pt } else { 14pt }, strong(one.value)),
      text(size: 8pt, one.label), ..if one.note != "" { (small(one.note),) },
    ))),
  ))
}

#let charts(row) = block(breakable: false, grid(
  columns: (1fr,) * row.len(), gutter: 5mm,
  ..row.map(one => {
    caption(one.title)
    // A drawing is shrunk to its column but never enlarged.
    layout(room => {
      let drawing = image.with(bytes(one.svg), format: "svg", alt: one.text)
      drawing(width: calc.min(room.width, measure(drawing()).width))
    })
    small(one.text)
  }),
))

#let listing(one) = {
  caption(one.title)
  if one.rows.len() == 0 { return small("None.") }
  set text(size: 7.5pt)
  block(breakable: one.rows.len() > 8, table(
    columns: one.headings.len(), inset: (x: 4pt, y: 3.2pt), stroke: (_, y) => (bottom: if y == 0 { 0.7pt + muted } else { rule }),
    align: one.numeric.map(numeric => if numeric { right } else { left }),
    table.header(..one.headings.map(strong)),
    ..one.rows.flatten().map(cell => table.cell(breakable: cell.len() > 600, cell)),
  ))
  if one.note != "" { small(one.note) }
}

#let body = {
  block(text(size: 18pt, strong(report.title)))
  if report.subtitle != "" { block(text(fill: muted, report.subtitle)) }
  for section in report.sections {
    if section.title != "" { heading(section.title) }
    if section.text != "" { block(sticky: section.figures.len() + section.charts.len() > 0, section.text) }
    for warning in section.warnings {
      block(width: 100%, inset: 6pt, fill: rgb("#FDF3DC"), stroke: (left: 2pt + rgb("#E69F00")), warning)
    }
    if section.figures.len() > 0 { figures(section.figures, section.charts.len() > 0) }
    for row in section.charts { charts(row) }
    for one in section.tables { listing(one) }
    for note in section.notes { block(spacing: 0.7em, small(note)) }
  }
}

#if report.one_page {
  layout(room => {
    let whole = block(width: room.width, breakable: false, align(left, body))
    let factor = calc.min(1, 0.995 * room.height / measure(whole).height)
    // Any smaller is hard to read, so the report runs on to a second page instead.
    if factor < 0.8 { body } else { place(top + center, scale(factor * 100%, origin: top + center, reflow: true, whole)) }
  })
} else { body }
