"""The main uses of the service's page, in Firefox."""

import pytest

Keys = pytest.importorskip("marionette_driver.keys").Keys


def shown(firefox, id, text):
    return firefox.find_element("xpath", f'//*[@id="{id}"][contains(., "{text}")]').is_displayed()


def field(firefox, name):
    return firefox.find_element("xpath", f'//*[@id=//label[starts-with(., "{name}")]/@for]')


def test_fields_reasons_and_a_correction(firefox, serve, dated_model):
    call = serve(dated_model, token="s3cret")
    firefox.navigate(call.url.replace("//", "//any:s3cret@"))
    field(firefox, "message").send_keys("help me")
    field(firefox, "amount").send_keys("lots")  # which Firefox lets into a field for numbers
    assert shown(firefox, "verdict", "“amount” is not a number")
    field(firefox, "amount").send_keys(Keys.BACK_SPACE * 4, "3")
    field(firefox, "plan").send_keys("golden")
    assert shown(firefox, "fields", "never seen this value")
    field(firefox, "plan").send_keys(Keys.BACK_SPACE * 2)
    assert shown(firefox, "verdict", "gold desk")
    assert firefox.find_element("css selector", ".weights th").text == "plan = gold"
    assert shown(firefox, "code", f"curl '{call.url}/predict'")

    firefox.find_element("id", "correct").send_keys(Keys.ENTER)
    firefox.find_element("id", "search").send_keys("free", Keys.ENTER, Keys.ENTER)
    assert shown(firefox, "receipt", "Learned free desk")
    [record] = call.service.journal.after(0)
    assert (record["queue"], record["amount"], record["opened"]) == ("free desk", 3, None)


def test_a_long_paste_and_a_swapped_model(firefox, serve, path, columns_model):
    firefox.navigate(serve(path).url)
    paste = """const [field, text] = arguments;
        field.value = text;
        field.dispatchEvent(new Event("input", { bubbles: true }));"""
    firefox.execute_script(paste, [field(firefox, "text"), "I was charged twice. " * 5_000])
    assert shown(firefox, "verdict", "billing") and shown(firefox, "fate", "Corrections are off")
    columns_model.save(path)
    assert shown(firefox, "verdict", "desk") and field(firefox, "plan").is_displayed()
