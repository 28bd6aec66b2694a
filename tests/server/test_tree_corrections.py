import pytest
from support import topical

import sortal


@pytest.mark.parametrize("answer", [lambda label: label, lambda label: [label]])
def test_a_label_tree_learns_corrections(serve, monkeypatch, answer):
    monkeypatch.setattr("sortal.tables.assembly.MANY_LABELS", 20)
    texts, labels = topical(600, 30, signal=0.6)
    model = sortal.train(texts, list(map(answer, labels)), recipe="words:tree,leaf=4")
    call, wrong = serve(model, token="t"), min(set(labels) - {labels[0]})
    for text, label in (texts[0], wrong), ("zork grue", "games"):
        receipt = call("/feedback", {"text": text, "label": answer(label), "new_label": True}).json
        assert receipt["applied"] and call.predicted(text) == answer(label)
    assert call.predicted(texts[1]) == answer(labels[1])
