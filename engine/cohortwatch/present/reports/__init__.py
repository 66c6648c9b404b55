"""Sections as files: a PDF, one offline HTML page, or a workbook. Nothing here knows what the Sections are about."""
