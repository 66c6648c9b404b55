"""The gate's own small pages, for those who are not let in yet."""

from html import escape
from urllib.parse import urlencode

from starlette.responses import HTMLResponse

START, RETURN = "/sign-on", "/sign-on/return"
Query = list[tuple[str, str]]

# Under the app's own policy, no-referrer, a browser would send these pages' forms with the origin "null".
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Cohortwatch: sign in</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<meta name="referrer" content="strict-origin">
<body style="font: 16px/1.5 system-ui, sans-serif; max-width: 32em; margin: 15vh auto; padding: 0 1em">
<h1>Cohortwatch</h1><p>{said}</p>{more}</html>"""
_PASTE = """<p>Open the link that you were sent, or the one printed where the app was started. Or paste it here:</p>
<form>{kept}<input name="secret" type="password" aria-label="Sign-in link" required style="font: inherit; width: 70%">
<button style="font: inherit">Sign in</button></form>"""


def notice(status: int, said: str, more: str = "") -> HTMLResponse:
    """`said` is text, and `more` is HTML."""
    return HTMLResponse(_PAGE.format(said=escape(said), more=more), status)


def anchor(label: str, address: str) -> str:
    return f'<p><a href="{escape(address)}">{escape(label)}</a></p>'


def sign_on_anchor(onward: str = "/", link: str = "") -> str:
    """Not a form: the Content-Security-Policy lets no form lead on to the provider."""
    return anchor("Sign in with your work account", f"{START}?{urlencode({'onward': onward, 'link': link})}")


def other_account_anchor(onward: str, link: str) -> str:
    """On a shared computer, the provider's own session may be a colleague's."""
    return anchor("Sign in with another account", f"{START}?{urlencode({'onward': onward, 'link': link, 'again': 1})}")


def paste_form(kept: Query) -> str:
    fields = (f'<input type="hidden" name="{escape(name)}" value="{escape(value)}">' for name, value in kept)
    return _PASTE.format(kept="".join(fields))


def switch_form(recipient: str) -> str:
    """It is sent to the page's own address, which holds the link."""
    label = escape(f"Sign out, and open the link for {recipient}")
    return f'<form method="post"><button style="font: inherit">{label}</button></form>'
