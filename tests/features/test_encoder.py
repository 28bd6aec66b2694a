import json
import logging
import shutil
import string
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from pretrained import (
    HEADS,
    LONGEST,
    WORDS,
    FakeHub,
    need_extra,
    needs_download,
    reloaded,
    write_encoder,
    write_json,
)
from scipy.special import erf, softmax
from support import topical

from sortal import SortalError
from sortal.errors import DamagedModelError
from sortal.features.pretrained import hub
from sortal.features.pretrained.embedder import Embedder, unit_rows
from sortal.features.pretrained.encoder_files import open_encoder
from sortal.features.pretrained.quantisation import QuantisedMatrix
from sortal.features.pretrained.row_embeddings import embed_for_training, embedded
from sortal.runtime.progress import listening
from sortal.runtime.threads import limit_threads
from sortal.tables.texts import Texts

TEXTS = [" ".join(WORDS[start : start + 1 + start % 30]) for start in range(0, 330, 7)]


def embed(encoder, texts):
    return encoder.embed(texts)


def plain_bert(arrays, text, layers=2):
    """The states of one text's tokens, as the paper writes them."""

    def linear(x, name):
        return x @ arrays[f"{name}.weight"].T + arrays[f"{name}.bias"]

    def norm(x, name):
        scaled = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return scaled * arrays[f"{name}.LayerNorm.weight"] + arrays[f"{name}.LayerNorm.bias"]

    ids = [1, *[WORDS.index(word) + 3 for word in text.split()][: LONGEST - 2], 2]
    rows = {"word": ids, "position": range(len(ids)), "token_type": [0]}
    x = sum(arrays[f"embeddings.{kind}_embeddings.weight"][at] for kind, at in rows.items())
    x = norm(x, "embeddings")
    for layer in ("encoder.layer.0", "encoder.layer.1")[:layers]:
        parts = (linear(x, f"{layer}.attention.self.{p}") for p in ("query", "key", "value"))
        heads = zip(*(np.hsplit(part, HEADS) for part in parts), strict=True)
        mixed = np.hstack([softmax(q @ k.T / q.shape[1] ** 0.5, 1) @ v for q, k, v in heads])
        x = norm(x + linear(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = linear(x, f"{layer}.intermediate.dense")
        wide = wide * (1 + erf(wide / 2**0.5)) / 2
        x = norm(x + linear(wide, f"{layer}.output.dense"), f"{layer}.output")
    return x


@pytest.fixture
def folder(tmp_path):
    write_encoder(tmp_path / "tiny")
    return tmp_path / "tiny"


@pytest.fixture
def fake_hub(monkeypatch, tmp_path):
    return FakeHub(monkeypatch, tmp_path)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [("mean_tokens", np.mean), ("max_tokens", np.max), ("cls_token", lambda x, _: x[0])],
)
def test_embeddings_match_a_plain_bert(tmp_path, pooling, pool):
    arrays = write_encoder(tmp_path, pooling)
    expected = np.array([pool(plain_bert(arrays, text), 0) for text in TEXTS])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    exact, rounded = open_encoder(str(tmp_path), int8=False), open_encoder(str(tmp_path))
    assert (exact.int8, rounded.int8) == (False, True)
    np.testing.assert_allclose(embed(exact, TEXTS), expected, atol=1e-5)
    assert 0.999 < (embed(rounded, TEXTS) * expected).sum(axis=1).min() < 0.999999


def test_inner_layers_are_averaged_and_the_last_is_pooled_as_published(tmp_path):
    arrays, encoder = write_encoder(tmp_path, "cls_token"), open_encoder(str(tmp_path), int8=False)
    first = unit_rows(np.array([plain_bert(arrays, text, 1).mean(axis=0) for text in TEXTS]))
    np.testing.assert_allclose(encoder.embed(TEXTS, (1,)), first, atol=1e-5)
    both = np.hstack([first, encoder.embed(TEXTS)])
    np.testing.assert_allclose(encoder.embed(TEXTS, (1, 2)), both, atol=1e-5)
    with pytest.raises(SortalError, match="has 2 layers, so no layer 3"):
        encoder.embed(TEXTS, (1, 3))


def test_weights_may_be_in_bfloat16(tmp_path):
    arrays = write_encoder(tmp_path)
    expected = embed(open_encoder(str(tmp_path), int8=False), TEXTS)
    halves = {name: array.astype("bfloat16") for name, array in arrays.items()}
    safetensors.numpy.save_file(halves, tmp_path / "model.safetensors")
    found = embed(open_encoder(str(tmp_path), int8=False), TEXTS)
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_a_text_gets_the_same_vector_alone_in_a_batch_and_on_any_threads(folder):
    encoder, texts = open_encoder(str(folder)), topical(60)[0] + TEXTS
    with limit_threads(3):
        together = embed(encoder, texts)
    assert np.array_equal(together, [embed(encoder, [text])[0] for text in texts])


def test_each_distinct_text_is_embedded_once_and_long_ones_are_counted(folder, monkeypatch, caplog):
    encoder, seen, plain = open_encoder(str(folder)), [], Embedder.embed
    monkeypatch.setattr(
        Embedder, "embed", lambda self, *new: seen.extend(new[0]) or plain(self, *new)
    )
    fits, long = (" ".join(WORDS[:count]) for count in (LONGEST - 2, LONGEST - 1))
    texts = Texts.from_strings([fits, long, "", long, " ", "unheard of"])
    for _ in range(2):
        embed_for_training(encoder, texts, np.arange(6), (1,))
        found = embedded(encoder, texts, np.arange(6), (2,))
    assert seen == [fits, long, "", " ", "unheard of"]
    assert found.any(axis=1).tolist() == [True, True, False, True, False, False]
    assert len(caplog.messages) == 1
    assert "33% of the texts are longer than 24 tokens" in caplog.text


def test_a_long_text_is_read_without_its_addresses_and_numbers(folder):
    encoder, words = open_encoder(str(folder)), " ".join(WORDS[:20])
    assert np.array_equal(*embed(encoder, [f"a@b.org <1.2@c> ---- 42 {words}", words]))
    assert not np.array_equal(*embed(encoder, [f"42 {WORDS[0]}", WORDS[0]]))


def test_an_encoder_of_another_language_is_warned_of(folder, caplog):
    texts = Texts.from_strings([f"{WORDS[0]} 送 餐 慢"])
    embed_for_training(open_encoder(str(folder)), texts, np.arange(1), ())
    assert "tiny does not know 75% of the texts' words" in caplog.text


def test_the_models_own_prefix_is_used(folder):
    bare = embed(open_encoder(str(folder)), [f"{WORDS[0]} {WORDS[1]}"])
    prompts = {"prompts": {"query": f"{WORDS[0]} "}, "default_prompt_name": "query"}
    write_json(folder / "config_sentence_transformers.json", prompts)
    assert np.array_equal(embed(open_encoder(str(folder)), [WORDS[1]]), bare)


def test_int8_is_given_up_where_it_changes_the_vectors(folder, monkeypatch):
    monkeypatch.setattr("sortal.features.pretrained.encoder_files._PROBES", TEXTS)
    assert open_encoder(str(folder)).int8
    plain = QuantisedMatrix.in_int8
    monkeypatch.setattr(QuantisedMatrix, "in_int8", lambda self, largest=0: plain(self, 1))
    assert not open_encoder(str(folder)).int8


def test_an_encoder_from_a_folder_travels_without_it(folder):
    encoder = open_encoder(str(folder))
    expected = embed(encoder, TEXTS)
    shutil.rmtree(folder)
    assert encoder.name == "tiny"
    assert np.array_equal(embed(reloaded(encoder), TEXTS), expected)


def test_a_download_is_announced_and_waits_for_the_first_embedding(fake_hub, caplog):
    encoder = open_encoder(fake_hub.name)
    assert [r.levelno for r in caplog.records if "Downloading" in r.message] == [logging.WARNING]
    shutil.rmtree(fake_hub.cache)
    fake_hub.downloads.clear()
    loaded = reloaded(encoder)
    assert "at abababab" in str(loaded)
    assert fake_hub.downloads == []
    assert np.array_equal(embed(loaded, TEXTS), embed(encoder, TEXTS))
    assert sorted(fake_hub.downloads) == ["config.json", "model.safetensors", "tokenizer.json"]


def test_a_downloads_progress_is_heard_from_any_thread_and_never_goes_back():
    need_extra()
    said = []
    with listening(said.append), ThreadPoolExecutor(1) as pool:
        bar = hub._bar("tiny")
        for size in 4e6, 2e6:
            pool.submit(bar(total=9e6).update, size).result()
    assert said == ["Downloading tiny: 4 of 9 MB"] * 2


@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json", "config.json"])
def test_other_files_than_those_recorded_are_refused(fake_hub, file):
    encoder = reloaded(open_encoder(fake_hub.name))
    (fake_hub.cache / file).write_bytes((fake_hub.cache / file).read_bytes() + b" ")
    with pytest.raises(SortalError, match="not those that the model was trained with"):
        embed(encoder, TEXTS)


def test_offline_the_cache_or_a_bundle_serves_and_otherwise_it_says_so(fake_hub):
    bundled = reloaded(open_encoder(fake_hub.name, bundle=True))
    fake_hub.online = False
    named = open_encoder(fake_hub.name)
    assert (named.revision, named.config) == (bundled.revision, bundled.config)
    shutil.rmtree(fake_hub.cache)
    assert np.array_equal(embed(bundled, TEXTS), embed(named, TEXTS))
    with pytest.raises(SortalError, match=r"Cannot download maker/tiny.*unreachable.*--bundle"):
        embed(reloaded(named), TEXTS)
    with pytest.raises(SortalError, match=r"Cannot download maker/tiny.*give a folder"):
        open_encoder(fake_hub.name)


def test_nothing_is_downloaded_without_the_extra(fake_hub, monkeypatch):
    encoder = reloaded(open_encoder(fake_hub.name))
    shutil.rmtree(fake_hub.cache)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SortalError, match=r"\[encoder\].* in a clone of sortal.$"):
        embed(encoder, TEXTS)
    assert not fake_hub.cache.exists()


@pytest.mark.parametrize(
    "change",
    [{"name": "../elsewhere"}, {"name": "/tmp"}, {"revision": "main"}, {"weights": "../x.bin"}],
    ids=str,
)
def test_a_record_can_name_only_one_commit_on_the_hub(fake_hub, change):
    with pytest.raises(DamagedModelError):
        reloaded(replace(open_encoder(fake_hub.name), **change))


def test_a_bundle_whose_parts_disagree_is_refused(folder):
    encoder = open_encoder(str(folder))
    network = encoder.bundle.network

    def altered(**change):
        return replace(encoder, bundle=replace(encoder.bundle, network=replace(network, **change)))

    for change in {"heads": 5}, {"positions": network.positions[:9]}, {"layers": ()}:
        with pytest.raises(DamagedModelError):
            reloaded(altered(**change))
    with pytest.raises(SortalError, match="tokenizer is damaged: it does not fit"):
        embed(reloaded(altered(tokens=QuantisedMatrix.of(network.tokens[np.arange(9)]))), TEXTS)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", {"model_type": "gpt2"}, "of the type 'gpt2'"),
        ("config.json", {"model_type": "bert", "auto_map": {}}, "parts of its own"),
        ("config.json", {"model_type": "model2vec"}, "with --vectors"),
        ("config.json", [], "Are its files whole"),
        ("modules.json", [{"type": "m.Dense", "path": "2_Dense"}], "has a Dense module"),
        ("1_Pooling/config.json", {"pooling_mode_lasttoken": True}, "lasttoken"),
        ("tokenizer.json", {}, "tokenizer"),
        ("model.safetensors", "cut", "Are its files whole"),
    ],
)
def test_what_cannot_be_run_is_explained(folder, file, content, message):
    write_json(folder / file, content)
    with pytest.raises(SortalError, match=message):
        open_encoder(str(folder))


def with_steps(folder, *replacements):
    steps = [
        {"type": "Replace", "pattern": {"String": old}, "content": new} for old, new in replacements
    ]
    settings = json.loads((folder / "tokenizer.json").read_text())
    normalizer = {"type": "Sequence", "normalizers": steps}
    write_json(folder / "tokenizer.json", {**settings, "normalizer": normalizer})
    return open_encoder(str(folder))


def test_a_tokenizer_may_space_out_punctuation_but_not_keep_doubling_the_text(folder):
    expected = embed(open_encoder(str(folder)), TEXTS)
    spaced = with_steps(folder, *((mark, f" {mark} ") for mark in string.punctuation))
    assert np.array_equal(embed(spaced, TEXTS), expected)
    for step in ("t", "tt"), (" ", "   "), ("", " "):
        with pytest.raises(SortalError, match="too many steps"):
            with_steps(folder, *[step] * 5)


def test_a_file_or_a_mistyped_folder_is_not_sought_on_the_hub(folder):
    with pytest.raises(SortalError, match="neither a folder nor"):
        open_encoder(str(folder / "missing"))
    with pytest.raises(SortalError, match=r"is a file\. Give the folder"):
        open_encoder(str(folder / "model.safetensors"))


@needs_download
def test_a_published_onnx_model_gives_what_its_own_graph_does():
    encoder = open_encoder("Xenova/all-MiniLM-L6-v2", int8=False)
    assert (encoder.config.longest, encoder.config.normalise) == (256, True)
    found = embed(encoder, ["Where is my card?"])[0, :5]
    np.testing.assert_allclose(found, [-0.00834, 0.0224, -0.03802, 0.02981, 0.02761], atol=1e-4)


@pytest.mark.parametrize("default", ["Query", "query"])
def test_a_default_prompt_may_have_capitals(folder, default):
    prompts = {"prompts": {"Query": "ask: "}, "default_prompt_name": default}
    write_json(folder / "config_sentence_transformers.json", prompts)
    assert open_encoder(str(folder)).config.prefix == "ask: "


@pytest.mark.parametrize("sign", ["none", "weights", "card", "config", "cache"])
def test_e5_gets_its_prefix_whatever_its_folder_is_called(tmp_path, sign):
    folder = tmp_path / ("models--intfloat--e5-large/snapshots/ab" if sign == "cache" else "mine")
    arrays = write_encoder(folder)
    (folder / "README.md").write_text("# Mine\n## Compared with e5-small\n")
    if sign == "weights":
        first = [0.1675, 0.1077, 0.0078, 0.0129, 0.0398, -0.0327, -0.0385, 0.0388]
        arrays["embeddings.LayerNorm.bias"][:8] = first
        safetensors.numpy.save_file(arrays, folder / "model.safetensors")
    if sign == "card":
        (folder / "README.md").write_text("---\nlicense: mit\n---\n## Multilingual-E5-base\n")
    if sign == "config":
        config = json.loads((folder / "config.json").read_text())
        write_json(folder / "config.json", config | {"_name_or_path": "intfloat/e5-large-v2"})
    assert open_encoder(str(folder)).config.prefix == ("" if sign == "none" else "query: ")


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize(
    "lost", ["modules.json", "1_Pooling/config.json", "sentence_bert_config.json"]
)
def test_offline_a_part_of_a_model_is_not_taken_for_the_whole(fake_hub, lost, listed):
    whole = open_encoder(fake_hub.name).config
    fake_hub.online = False
    if not listed:  # as another program leaves the cache
        shutil.rmtree(fake_hub.cache.parents[1] / ".sortal", ignore_errors=True)
    assert open_encoder(fake_hub.name).config == whole
    (fake_hub.cache / lost).unlink()
    with pytest.raises(SortalError, match="connection"):
        open_encoder(fake_hub.name)


def test_offline_a_model_that_has_few_files_is_whole(fake_hub):
    (fake_hub.served / "sentence_bert_config.json").unlink()
    whole = open_encoder(fake_hub.name).config
    fake_hub.online = False
    assert open_encoder(fake_hub.name).config == whole
