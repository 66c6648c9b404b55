"""In the sidebar: who is signed in, their other invitations, and the way out."""

import streamlit as st

from cohortwatch.access.listing import reach
from cohortwatch.access.sign_ins import SignIn, SignIns
from pages.widgets.text import plain


def show_account(sign_ins: SignIns, sign_in: SignIn) -> None:
    """The gate notices either change within a second, and reloads the page."""
    with st.sidebar:
        if sign_in.identity:
            st.caption(plain(f"Signed in as {sign_in.identity.email}"))
            own = {link.id: link for link in sign_ins.invitations(sign_in.identity)}
            if sign_in.link in own and len(own) > 1 and any(link.scope.role != "team" for link in own.values()):
                st.session_state["invitation"] = sign_in.link
                st.selectbox(
                    "Access",
                    own,
                    format_func=lambda id: f"{own[id].scope.role.capitalize()}, {reach(own[id].scope)}",
                    key="invitation",
                    on_change=lambda: sign_ins.turn_to(sign_in, own[st.session_state["invitation"]]),
                )
        st.button("Sign out", on_click=sign_ins.end, args=(sign_in,), icon=":material/logout:", type="tertiary")
