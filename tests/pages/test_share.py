from cohortwatch.access.links import list_links
from cohortwatch.actions.sharing import outside_scope, summary_to_share
from cohortwatch.present.summary import SharedAccuracy
from tests.clinic.clinic import approved, latest, load
from tests.clinic.test_page import one, overdue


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


def test_a_clinician_is_not_shown_an_earlier_models_accuracy(store, open_page):
    approved(store, snapshot := load(store, overdue()))
    summary = summary_to_share(latest(store), None, 10)
    summary = summary.model_copy(update={"accuracy": SharedAccuracy(model="Joint model", predicts="At entry")})
    scope = outside_scope("clinician", "Site B", latest(store), summary, ["B"])

    def shown():
        return any("accurate" in one.value for one in open_page(store, "patient", scope).subheader)

    assert shown()
    approved(store, snapshot, hazard=2)
    assert not shown()
