"""Fine-tuning, from the rows to the model's answers."""

import json
import os
import re
import shutil

import numpy as np
import pytest
from finetune.encoders import PIECES, recipe_for, torch, write_encoder
from forking import in_child, needs_fork
from support import TICKETS, corpus_of, topical, weights_of, write_csv

import sortal
from sortal.errors import SortalError
from sortal.learners.finetune import tuning
from sortal.learners.finetune.device import Device
from sortal.learners.finetune.network import Classifier
from sortal.learners.finetune.tuning import Pace
from sortal.runtime.progress import listening
from sortal.runtime.threads import limit_threads

FRESH = topical(200, seed=1)


@pytest.fixture(autouse=True)
def one_thread():
    with limit_threads(1):
        yield


def test_learns_and_its_estimate_holds(tuned):
    accuracy = tuned.evaluate(*FRESH).accuracy
    assert accuracy > 0.9
    assert tuned.estimate.low <= accuracy <= tuned.estimate.high
    assert tuned.estimate.rows == 100 and tuned.threshold is not None


def test_the_file_alone_gives_the_same_scores(encoder, tmp_path, monkeypatch):
    copy = shutil.copytree(encoder, tmp_path / "encoder")
    model = sortal.train(*topical(60), recipe=recipe_for(copy, epochs=1))
    model.save(tmp_path / "m.sortal")
    shutil.rmtree(copy)
    monkeypatch.setattr("socket.socket", lambda *_, **__: pytest.fail("it opened a socket"))
    loaded = sortal.load(tmp_path / "m.sortal")
    assert np.array_equal(loaded.predict_proba(FRESH[0]), model.predict_proba(FRESH[0]))


def test_a_text_scores_the_same_alone_and_beside_longer_ones(tuned):
    short = FRESH[0][0][:20]
    together = tuned.predict_proba([FRESH[0][1] * 500, short, ""])
    assert np.allclose(together[1], tuned.predict_proba([short])[0], atol=1e-5)
    assert tuned.predict([]) == []


def test_a_text_without_a_known_word_is_not_accepted(encoder):
    texts, labels = topical(30)
    model = sortal.train(texts, labels, recipe=recipe_for(encoder, epochs=1))
    columns = model.predict_columns([texts[0].split()[0], PIECES[-1], "☃ ☃", ""])
    assert columns["accepted"].tolist() == [True, False, False, False]


def test_explains_by_the_words_that_decide(tuned):
    telling = PIECES[5 + 300 + 20]
    text = " ".join([*PIECES[5:9], telling])
    columns = tuned.predict_columns([text], explain=True)
    assert columns["predicted"] == ["L01"] and columns["explanation"][0].startswith(telling)
    assert any(word in str(tuned.explain()) for word in PIECES[305:325])


def test_its_errors_are_explained_without_another_fit(encoder, monkeypatch):
    model = sortal.train(*topical(100, signal=0), recipe=recipe_for(encoder, epochs=1))
    monkeypatch.setattr(tuning, "tune", lambda *_: pytest.fail("it was fitted again"))
    assert str(model.errors) and str(model.patterns)


def test_several_labels_a_text(encoder):
    def paired(seed):
        (one, first), (two, second) = (topical(500, length=6, signal=0.7, seed=s) for s in seed)
        texts = list(map(" ".join, zip(one, two, strict=True)))
        return texts, [sorted(set(pair)) for pair in zip(first, second, strict=True)]

    model = sortal.train(*paired((0, 1)), recipe=recipe_for(encoder))
    assert model.evaluate(*paired((2, 3))).micro_f1 > 0.9


def test_two_labels_and_an_extra_column(encoder):
    def frame(seed):
        texts, labels = topical(300, 2, signal=0, seed=seed)
        return {"text": texts, "label": labels, "desk": [f"desk {label}" for label in labels]}

    model = sortal.train(
        frame(0), text="text", label="label", extra="desk", recipe=recipe_for(encoder)
    )
    assert model.evaluate(frame(1)).accuracy == 1


def test_rows_without_weight_teach_nothing(encoder):
    texts, labels = topical(400)
    wrong = topical(400, seed=2)[0], ["L00"] * 400
    frame = {"text": texts + wrong[0], "label": labels + wrong[1], "w": [1] * 400 + [0] * 400}
    model = sortal.train(frame, text="text", label="label", weight="w", recipe=recipe_for(encoder))
    assert model.evaluate(*FRESH).accuracy > 0.9


def test_stops_early_and_keeps_the_best_epoch(encoder, monkeypatch):
    checks, heads, original = iter([3, 1, 2, 2, 0]), [], tuning._Tuning._head

    def validation_loss(self):
        heads.append(original(self))
        return next(checks)

    monkeypatch.setattr(tuning._Tuning, "_validation_loss", validation_loss)
    model = sortal.train(*topical(60), recipe=recipe_for(encoder, epochs=9, patience=2))
    kept = model.fitted.members[0].head
    assert [np.array_equal(head.pooled, kept.pooled) for head in heads] == [0, 1, 0, 0]


def test_passes_of_a_batch_add_up_to_the_batch(tmp_path, monkeypatch):
    steady = write_encoder(tmp_path, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    tops = []
    for pieces in 4096, 50:
        monkeypatch.setattr(Device, "pieces_a_pass", pieces)
        model = sortal.train(*topical(80), recipe=recipe_for(steady, epochs=1))
        tops.append(model.fitted.members[0].head.pooled)
    assert np.allclose(*tops, atol=1e-4)


@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_learns_in_mixed_precision(encoder, monkeypatch, half):
    device = Device("cpu", getattr(torch, half))
    monkeypatch.setattr(Device, "best", lambda mixed: device if mixed else Device("cpu"))
    assert device.scaler().is_enabled() == (half == "float16")
    model = sortal.train(*topical(400), recipe=recipe_for(encoder, mixed=True))
    assert model.evaluate(*FRESH).accuracy > 0.85


@pytest.mark.parametrize(("native", "half"), [(True, torch.bfloat16), (False, torch.float16)])
def test_prefers_a_gpu(monkeypatch, native, half):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda size, device: torch.zeros(size))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: native)
    assert Device.best(mixed=True) == Device("cuda", half)
    assert Device.best(mixed=False) == Device("cuda")


def test_a_gpu_that_pytorch_finds_but_cannot_use_is_passed_over(monkeypatch, caplog):
    def ones(size, device):
        raise RuntimeError("CUDA error: no kernel image is available\nCUDA kernel errors might...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    assert Device.best(mixed=False) == Device("cpu")
    assert "cannot use the GPU: CUDA error: no kernel image is available." in caplog.text


def test_is_seeded_and_leaves_pytorch_as_it_was(encoder):
    def state():
        return torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()

    def fitted(seed):
        before = state()
        model = sortal.train(
            *topical(60), recipe=recipe_for(encoder, epochs=1), seed=seed, threads=3
        )
        assert state() == before
        return weights_of(model)

    first = fitted(0)
    torch.rand(1)
    with torch.no_grad():
        assert fitted(0) == first != fitted(1)


def test_every_layer_moves_but_the_table_of_pieces(encoder, tuned):
    from safetensors.numpy import load_file

    head, published = tuned.fitted.members[0].head, load_file(encoder / "model.safetensors")
    unmoved = [
        name
        for name, weights in zip(head.names, head.weights, strict=True)
        if np.array_equal(weights, published[f"bert.{name}"].astype(np.float16))
    ]
    assert [name for name in unmoved if "key.bias" not in name] == [
        "embeddings.word_embeddings.weight"
    ]


def test_says_the_time_left_and_what_it_cut(encoder, caplog):
    said = []
    with listening(said.append):
        sortal.train(*topical(40, length=50), recipe=recipe_for(encoder, epochs=2))
    assert any(re.search(r"epoch 2 of 2, 100%, about 0 s left", status) for status in said)
    assert "32 of the 32 texts to learn from are cut short, at 40 word pieces" in caplog.text
    assert "does not know" not in caplog.text


def test_warns_of_an_encoder_of_another_language(encoder, caplog):
    texts, labels = topical(30, length=3)
    sortal.train([f"{text} 送" for text in texts], labels, recipe=recipe_for(encoder, epochs=1))
    assert "does not know 25% of the texts' words" in caplog.text


def test_the_pace_follows_the_steps_or_the_clock(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    free, hurried = Pace(2, 50, None), Pace(2, 50, 1000)
    for _ in range(10):
        clock[0] += 55
        free.step("")
        hurried.step("")
    assert free.rate() == pytest.approx(1, abs=0.01) and free.time_left() == "about 82 min left"
    assert hurried.rate() == pytest.approx(0.5) and hurried.time_left() == "about 8 min left"
    clock[0] = 1000
    assert hurried.out_of_time and not free.out_of_time


def test_a_time_limit_ends_the_fit(encoder):
    model = sortal.train(*topical(60), recipe=recipe_for(encoder, epochs=10**6), time_limit=1e-3)
    assert model.run.out_of_time and model.estimate


def test_the_commands(cli, encoder, tmp_path):
    texts, labels = topical(200)
    data = write_csv(tmp_path / "rows.csv", text=texts, label=labels)
    recipe = "finetune,rate=0.003,epochs=2"
    done = cli("train", data, "--recipe", recipe, "--encoder", encoder)
    assert (
        done.status == 0 and "on 160 rows, with 40 held out" in done.err and "Epoch 1" in done.err
    )
    assert "L01" in cli("predict", "rows.sortal", stdin=" ".join(PIECES[325:335])).out
    assert cli("update", "rows.sortal", data).status == 2


def test_compare_sets_its_own_rows_aside(encoder):
    recipes = ["finetune,rate=0.003,epochs=4,mixed=false", "tfidf:svm"]
    found = sortal.compare(*topical(500), recipe=recipes, encoder=encoder, folds=2)
    scores = {row["recipe"]: row["accuracy"] for row in found.to_dict()["results"]}
    assert scores[recipes[0]] > 0.8


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.safetensors", None, "pickle"),
        ("model.safetensors", "nonsense", "Are its files whole"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("config.json", None, "not a transformer"),
        ("config.json", {"model_type": "gpt2"}, "does not take"),
        ("config.json", {"intermediate_size": 8}, "no encoder.layer.0.* of the right shape"),
    ],
)
def test_explains_a_wrong_encoder(encoder, tmp_path, file, change, message):
    path = shutil.copytree(encoder, tmp_path / "encoder") / file
    if change is None:
        path.unlink()
    elif isinstance(change, dict):
        path.write_text(json.dumps({**json.loads(path.read_text()), **change}))
    else:
        path.write_text(change)
    with pytest.raises(SortalError, match=message):
        sortal.train(*topical(30), recipe=recipe_for(path.parent))


def test_takes_an_old_vocabulary_file(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text("\n".join(PIECES))
    member = sortal.train(*topical(30), recipe=recipe_for(folder, epochs=1)).fitted.members[0]
    assert member.knows(corpus_of([PIECES[9].upper(), "☃"]).rows()).tolist() == [True, False]


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ("CUDA out of memory. Tried to allocate 2 GiB", "^The transformer ran out of memory"),
        ("CUDA error: an illegal memory access was encountered", "^The GPU failed"),
    ],
)
def test_the_hardwares_failures_are_not_blamed_on_the_model(
    encoder, tuned, monkeypatch, said, message
):
    def logits(*_):
        raise RuntimeError(said)

    monkeypatch.setattr(Classifier, "logits", logits)
    with pytest.raises(SortalError, match=message):
        sortal.train(*topical(30), recipe=recipe_for(encoder))
    with pytest.raises(SortalError, match=message):
        tuned.predict(FRESH[0][:1])


@pytest.mark.skipif(not os.environ.get("SORTAL_TEST_FINETUNE"), reason="downloads a model")
def test_a_published_encoder_learns_the_example():
    recipe = recipe_for("sentence-transformers/all-MiniLM-L6-v2", rate=1e-4, epochs=2, batch=16)
    model = sortal.train(TICKETS, recipe=recipe)
    assert model.estimate.value > 0.75
    assert model.predict(["the courier never brought my package"]) == ["delivery"]


@pytest.mark.parametrize("way", ["option", "setting", "relative"])
def test_the_file_does_not_hold_the_encoders_path(encoder, tmp_path, monkeypatch, way):
    folder = shutil.copytree(encoder, tmp_path / "quetzal" / "own")
    monkeypatch.chdir(tmp_path)
    options = {
        "option": {"recipe": "finetune,epochs=1", "encoder": folder},
        "setting": {"recipe": f"finetune,encoder={folder},epochs=1"},
        "relative": {"recipe": "finetune,epochs=1,learner.encoder=quetzal/own"},
    }
    model = sortal.train(*topical(60), **options[way], report=tmp_path / "report.html")
    model.save("m.sortal")
    assert b"quetzal" not in (tmp_path / "m.sortal").read_bytes()
    assert sortal.load("m.sortal").predict(FRESH[0]) == model.predict(FRESH[0])


@needs_fork
def test_a_forked_child_predicts_after_its_parent_used_threads(tuned):
    expected = tuned.predict(FRESH[0], threads=2)
    assert in_child(lambda: tuned.predict(FRESH[0], threads=2) == expected)


@needs_fork
def test_a_forked_child_leaves_its_parents_gpu_alone(tuned, monkeypatch):
    expected = tuned.predict(FRESH[0])
    network = tuned.fitted.members[0].head._memo.get("network", None)[1]
    monkeypatch.setattr(network, "device", Device("cuda"))
    monkeypatch.setattr(network, "encoder", None)
    assert in_child(lambda: tuned.predict(FRESH[0]) == expected)


def test_a_cuda_error_is_not_called_a_damaged_model(tuned, monkeypatch):
    def fail(*_):
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")

    monkeypatch.setattr(Classifier, "logits", fail)
    with pytest.raises(SortalError, match=r"^The GPU failed"):
        tuned.predict(FRESH[0])
