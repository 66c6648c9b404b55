"""Streamlit reads labels, captions and messages as Markdown. Text from users or files goes through `plain` first."""

import re


def plain(text: object) -> str:
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(str(text).split()))
    # Addresses and :shortcodes: are recognised after unescaping, so they are broken by an invisible joiner.
    return re.sub(r"(\\:(?=\S)|\\@|www(?=\\\.))", "\\1\u2060", escaped, flags=re.IGNORECASE)
