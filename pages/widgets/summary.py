"""A shared summary on screen: the same for the sender's preview and for the recipient."""

import streamlit as st

from cohortwatch.present.reports.html import html_bytes
from cohortwatch.present.reports.pdf import pdf_bytes
from cohortwatch.present.summary import SharedSummary, summary_document
from pages.widgets import sections
from pages.widgets.text import plain
from pages.widgets.view import Visitor


def show_summary(visitor: Visitor, summary: SharedSummary) -> None:
    document = summary_document(summary)
    st.markdown(f"**{plain(document.title)}**: {plain(document.subtitle)}")
    with st.container(horizontal=True):
        sections.download(visitor, "Report as PDF", "summary.pdf", lambda: pdf_bytes(document), "application/pdf")
        sections.download(visitor, "Report as HTML", "summary.html", lambda: html_bytes(document), "text/html")
    sections.show(visitor, *document.sections)
    st.caption(plain(document.stamp))
