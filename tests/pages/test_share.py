from engine.access.links import list_links
from tests.review.clinic import load
from tests.review.test_page import one, overdue


def test_a_clinicians_worklist_is_previewed_and_a_refusal_keeps_the_preview(store, open_page):
    load(store, overdue())
    page = open_page(store, "share")
    one(page.radio, "Link for a").set_value("clinician").run()
    one(page.multiselect, "Every patient of these sites").select("B").run()
    one(page.button, "Make link").click().run()
    assert "who the link is for" in page.error[0].value and not list_links(store)
    assert list(page.dataframe[0].value["Patient"]) == ["B00"] and page.metric

    one(page.text_input, "Recipient's name").input("Site B")
    one(page.button, "Make link").click().run()
    assert "?secret=" in page.code[0].value
    assert [link.scope.sites for link in list_links(store)] == [("B",)]
