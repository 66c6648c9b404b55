"""Tables that come straight from a database or from REDCap, as the Sheets that files would give."""
