"""Tiny encoders, which learn made-up words in a second and need no network."""

import os
from dataclasses import replace

import pytest
from support import made_up_words

from sortal.learners import Finetune
from sortal.model.recipe_names import recipe_named

if not os.environ.get("SORTAL_TEST_FINETUNE"):
    pytest.importorskip("transformers")
    pytest.importorskip("torch")

import tokenizers
import torch
import transformers

PIECES = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *made_up_words(360).tolist()]
SIZES = {
    "vocab_size": len(PIECES),
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "max_position_embeddings": 40,
    "pad_token_id": 1,
}


def write_encoder(folder, family="bert", **settings):
    """A checkpoint as they are published, with the head that it was pretrained with."""
    config = transformers.AutoConfig.for_model(family, **{**SIZES, **settings})
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.AutoModelForMaskedLM.from_config(config)
    with torch.no_grad():  # as if pretrained: the words of each label of `topical` lie together
        for label, words in enumerate(model.get_input_embeddings().weight[305:].split(20)):
            words[:, label] += 0.1
    model.save_pretrained(folder)
    numbers = {piece: number for number, piece in enumerate(PIECES)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(numbers, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def recipe_for(encoder, **settings):
    learner = Finetune(str(encoder), **{"rate": 0.003, "epochs": 4, "mixed": False, **settings})
    return replace(recipe_named("finetune"), learner=learner)
