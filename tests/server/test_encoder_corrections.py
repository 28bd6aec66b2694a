from pretrained import write_encoder
from support import topical

import sortal


def test_a_cascade_learns_corrections(serve, tmp_path):
    write_encoder(tmp_path / "encoder")
    texts, labels = topical(200, signal=0.1, seed=1)
    model = sortal.train(texts, labels, effort="best", encoder=str(tmp_path / "encoder"))
    assert model.fitted.cascade is not None
    call, wrong = serve(model, token="t"), min(set(labels) - {labels[0]})
    for text, label in (texts[0], wrong), ("zork grue", "games"):
        receipt = call("/feedback", {"text": text, "label": label, "new_label": True}).json
        assert receipt["applied"] and call.predicted(text) == label
    assert call.predicted(texts[1]) == labels[1]
