"""Each kind of encoder is built as its library builds it, and a forged one is refused."""

import json
from dataclasses import replace

import numpy as np
import pytest
from finetune.encoders import recipe_for, torch, transformers, write_encoder
from support import corpus_of, topical

import sortal
from sortal.errors import SortalError
from sortal.learners.finetune.settings import FAMILIES
from sortal.model import file

SPECIAL = {
    "albert": {"embedding_size": 8},
    "deberta": {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "deberta-v2": {
        "relative_attention": True,
        "pos_att_type": ["c2p", "p2c"],
        "position_buckets": 8,
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
        "conv_kernel_size": 3,
    },
    "distilbert": {"hidden_dim": 32},
    "modernbert": {"num_hidden_layers": 2, "local_attention": 8, "global_rope_theta": 50.0},
    "rembert": {"input_embedding_size": 8, "output_embedding_size": 8},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_as_the_library_does(family, tmp_path):
    write_encoder(tmp_path, family, initializer_range=0.2, **SPECIAL.get(family, {}))
    recipe = recipe_for(tmp_path, rate=1e-12, epochs=1)
    model = sortal.train(*topical(12, length=60), recipe=recipe, threads=1)
    member = file.from_bytes(file.to_bytes(model.fitted)).members[0]

    rows = corpus_of([*topical(1, length=60)[0], *topical(1, length=3)[0]]).rows()
    library = transformers.AutoModel.from_pretrained(tmp_path).eval()
    pieces = member.head.pieces(member.recipe.texts(rows))
    assert pieces.sizes.tolist() == [40 - FAMILIES[family], 5]
    with torch.no_grad():
        states = [library(torch.tensor(ids[None]).long())[0][0].mean(0) for ids in pieces.ids]
    expected = np.stack(states) @ member.head.pooled + member.head.bias
    assert np.allclose(member.scores(rows), expected, atol=1e-3)


def forged(model, **changes):
    member = model.fitted.members[0]
    altered = replace(member, head=replace(member.head, **changes))
    return sortal.Model(file.from_bytes(file.to_bytes(replace(model.fitted, members=(altered,)))))


def with_config(model, **changes):
    config = json.loads(model.fitted.members[0].head.config)
    return forged(model, config=json.dumps({**config, **changes}))


def with_tokenizer(model, /, **changes):
    settings = json.loads(model.fitted.members[0].head.tokenizer.tobytes())
    content = json.dumps({**settings, **changes}).encode()
    return forged(model, tokenizer=np.frombuffer(content, np.uint8))


@pytest.mark.parametrize(
    "changes",
    [
        {"model_type": "mra"},
        {"model_type": ["bert"]},
        {"num_hidden_layers": 10**9},
        {"num_hidden_layers": 100},
        {"num_hidden_layers": "1"},
        {"model_type": "albert", "num_hidden_groups": 100, "inner_group_num": 100},
        {"vocab_size": 2_000_000, "hidden_size": 32_000},
        {"max_position_embeddings": 10**12},
        {"hidden_size": 1e30},
        {"hidden_size": -4},
        {"num_attention_heads": 0},
        {"hidden_act": "os.system"},
        {"intermediate_size": 16},
    ],
    ids=str,
)
def test_a_forged_config_is_refused(tuned, changes):
    with pytest.raises(SortalError, match="damaged"):
        with_config(tuned, **changes).predict(["text"])


def test_settings_that_name_code_or_sizes_are_not_passed_on(tuned):
    texts = topical(5)[0]
    model = with_config(
        tuned,
        auto_map={"AutoModel": "missing.Model"},
        attn_implementation="missing",
        _attn_implementation="missing",
        quantization_config={"quant_method": "gptq"},
    )
    assert np.allclose(model.predict_proba(texts), tuned.predict_proba(texts), atol=1e-6)
    padding = {"strategy": {"Fixed": 10**12}, "direction": "Right", "pad_id": 0}
    padded = with_tokenizer(tuned, padding={**padding, "pad_type_id": 0, "pad_token": "[PAD]"})
    assert np.allclose(padded.predict_proba(texts), tuned.predict_proba(texts), atol=1e-6)


DOUBLING = {"type": "Replace", "pattern": {"String": "t"}, "content": "tt"}


@pytest.mark.parametrize(
    "changes",
    [
        {"model": None},
        {"model": {"type": "WordLevel", "vocab": {"text": 10**6}, "unk_token": "text"}},
        {"model": {"type": "WordLevel", "vocab": {}, "unk_token": "none"}},
        {"normalizer": {"type": "Sequence", "normalizers": [DOUBLING] * 5}},
        {"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAAA"}},
    ],
)
def test_a_forged_tokenizer_is_refused(tuned, changes):
    with pytest.raises(SortalError, match="damaged"):
        with_tokenizer(tuned, **changes).predict(["text"])


def test_forged_arrays_are_refused(tuned):
    head = tuned.fitted.members[0].head
    for changes in (
        {"length": 10**6},
        {"config": "["},
        {"tokenizer": head.tokenizer[:-9]},
        {"weights": head.weights[1:]},
        {"names": ("other", *head.names[1:])},
        {"weights": tuple(weight.ravel() for weight in head.weights)},
        {"pooled": head.pooled[1:]},
        {"pooled": np.full_like(head.pooled, 3e38)},
        {"extras": head.pooled},
    ):
        with pytest.raises(SortalError, match="damaged"):
            forged(tuned, **changes).predict(["text"])
