"""Tiny pretrained models, written as their makers write them."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from support import made_up_words

import sortal
from sortal.features.pretrained import hub
from sortal.model.codec import Decoder, Encoder

WIDTH, HEADS, LONGEST = 32, 4, 24
WORDS = made_up_words(360).tolist()  # those of `support.topical`, whose last 60 tell its labels
REVISION = "ab" * 20
needs_download = pytest.mark.skipif(
    not os.environ.get("SORTAL_TEST_ENCODER"), reason="downloads a model"
)


def need_extra():
    if not os.environ.get("SORTAL_TEST_ENCODER"):
        for package in "onnxruntime", "onnx", "tokenizers", "huggingface_hub":
            try:
                hub.import_pretrained(package, "encoder")
            except ValueError:
                pytest.skip("needs the encoder extra")


def reloaded(part):
    writer = Encoder()
    description = writer.encode(part)
    return Decoder(writer.arrays).decode(type(part), description)


def word_vectors(width=WIDTH):
    """The words of one label lie close together."""
    vectors = np.random.default_rng(0).normal(size=(len(WORDS), width)).astype(np.float32)
    vectors[300 + np.arange(60), np.arange(60) // 20] += 8
    return vectors


def write_vectors(path, words=WORDS, vectors=None):
    vectors = word_vectors() if vectors is None else vectors
    lines = (
        f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, vectors, strict=True)
    )
    path.write_text("".join(lines), "utf-8")
    return path


def write_tokenizer(folder):
    """Word `i` is token `i + 3`."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    ids = {token: at for at, token in enumerate(["[UNK]", "[CLS]", "[SEP]", *WORDS])}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.save(str(folder / "tokenizer.json"))


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def write_encoder(folder, pooling="mean_tokens", seed=0):
    """A BERT of two layers. Returns its arrays."""
    need_extra()
    random, arrays = np.random.default_rng(seed), {}

    def add(name, *shape, mean=0.0):
        arrays[f"{name}.weight"] = random.normal(mean, 0.1, shape).astype(np.float32)
        arrays[f"{name}.bias"] = random.normal(0, 0.1, shape[0]).astype(np.float32)

    add("embeddings.position_embeddings", 40, WIDTH)
    add("embeddings.token_type_embeddings", 2, WIDTH)
    add("embeddings.LayerNorm", WIDTH, mean=1)
    arrays["embeddings.word_embeddings.weight"] = word_vectors()[np.arange(-3, len(WORDS)) % 360]
    for layer in "encoder.layer.0", "encoder.layer.1":
        for part in "self.query", "self.key", "self.value", "output.dense":
            add(f"{layer}.attention.{part}", WIDTH, WIDTH)
        add(f"{layer}.intermediate.dense", 48, WIDTH)
        add(f"{layer}.output.dense", WIDTH, 48)
        for part in "attention.output", "output":
            add(f"{layer}.{part}.LayerNorm", WIDTH, mean=1)
    config = {"model_type": "bert", "num_hidden_layers": 2, "num_attention_heads": HEADS}
    modules = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    write_json(folder / "config.json", config)
    write_json(folder / "modules.json", [{"type": f"m.{k}", "path": v} for k, v in modules.items()])
    write_json(folder / "1_Pooling/config.json", {f"pooling_mode_{pooling}": True})
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": LONGEST})
    write_tokenizer(folder)
    safetensors.numpy.save_file(arrays, folder / "model.safetensors")
    return arrays


class FakeHub:
    """Stands in for the hub's client, with one model and a cache."""

    name = "maker/tiny"

    def __init__(self, monkeypatch, folder):
        self.served, self.downloads, self.online = folder / "served", [], True
        self.cache = folder / "cache/models--maker--tiny/snapshots" / REVISION
        write_encoder(self.served)
        client = hub.import_pretrained("huggingface_hub", "encoder")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder / "cache"))
        monkeypatch.setattr(client, "model_info", self._info)
        monkeypatch.setattr(client, "hf_hub_download", self._download)
        monkeypatch.setattr(hub, "_ANNOUNCED", set())

    def _reach(self):
        if not self.online:
            raise ConnectionError("Network is unreachable")

    def _info(self, name, **_):
        from huggingface_hub import ModelInfo

        self._reach()
        files = [{"rfilename": file} for file in hub.locate(str(self.served)).files]
        return ModelInfo(id=name, sha=REVISION, siblings=files)

    def _download(self, name, file, revision, **_):
        self._reach()
        assert (name, revision) == (self.name, REVISION)
        self.downloads.append(file)
        (self.cache / file).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(self.served / file, self.cache / file)


def many_labels(rows, seed, labels=520):
    """Two labels share each code. Under every other code only case parts them, for the encoder."""
    codes, halves = np.divmod(np.arange(rows) % labels, 2)
    marks = np.array([WORDS[300], WORDS[320], WORDS[300], WORDS[300].upper()])[
        codes % 2 * 2 + halves
    ]
    noise = np.random.default_rng(seed).integers(270, 300, size=(rows, 2))
    words = np.array(WORDS)[np.column_stack([codes, codes, noise])]
    texts = [" ".join(row) for row in np.column_stack([words, marks])]
    return texts, [f"L{n % labels}" for n in range(rows)]


def with_cut(model, cut):
    return sortal.Model(replace(model.fitted, cascade=replace(model.fitted.cascade, cut=cut)))


def check_alike_alone_and_from_a_file(model, texts, tmp_path):
    """Returns the loaded model, the texts with two odd ones, and their labels in a batch."""
    model.save(tmp_path / "m.sortal")
    texts = [*texts, "", "unheard of"]
    batch, loaded = model.predict_columns(texts), sortal.load(tmp_path / "m.sortal")
    alone = [loaded.classify(text) for text in texts]
    assert [own.predicted for own in alone] == list(batch["predicted"])
    np.testing.assert_allclose([own.confidence for own in alone], batch["confidence"], atol=1e-4)
    return loaded, texts, list(batch["predicted"])
