import bz2
import gzip
import lzma
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from pretrained import WORDS, need_extra, reloaded, word_vectors, write_tokenizer, write_vectors
from support import corpus_of, dense

from sortal import SortalError
from sortal.features.featurizer import Features
from sortal.features.pretrained import vector_files
from sortal.features.pretrained.embedder import unit_rows
from sortal.features.pretrained.vector_files import read_vectors
from sortal.text.preparation import Preparation

PLAIN = Preparation()
GLOVE = (
    "The 1 0 0\ncafé 0 2 0\nthe 9 9 9\n. . . 7 7 7\nnew_york-city 5 5 5\ncat 0 0 -4e0\n".encode()
)


def read(path, texts=(), **options):
    return reloaded(read_vectors(path, corpus_of(["", *texts]).tokens(PLAIN).hashes, **options))


def means(vectors, texts, idf=False):
    rows = corpus_of(texts).rows()
    return vectors.embed(rows, PLAIN, vectors.fit_weights(rows, PLAIN, idf))


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README", "short")
        archive.writestr("model.bin", bytes(500))
        archive.writestr("model.txt", GLOVE)
    return path.read_bytes()


FORMS = {
    "glove": lambda _: GLOVE,
    "word2vec": lambda _: b"6 3\n" + GLOVE,
    "fasttext": lambda _: b"6 3\n" + GLOVE.replace(b"\n", b" \n"),
    "windows": lambda _: b"\xef\xbb\xbf" + GLOVE.replace(b"\n", b"\r\n") + b"\r\n",
    "gzip": lambda _: gzip.compress(GLOVE),
    "bzip2": lambda _: bz2.compress(GLOVE),
    "xz": lambda _: lzma.compress(GLOVE),
    "zip": zipped,
}


@pytest.mark.parametrize("block", [5, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_means(tmp_path, monkeypatch, form, block):
    monkeypatch.setattr(vector_files, "_BLOCK_BYTES", block)
    path = tmp_path / "vectors"
    path.write_bytes(FORMS[form](path))
    found = means(read(path), ["THE Café", "cat the the dog", "dog", ""])
    expected = unit_rows(np.array([[1, 2, 0], [2, 0, -4], [0, 0, 0], [0, 0, 0]]))
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert found.any(axis=1).tolist() == [True, True, False, False]


def test_idf_weighs_rare_words_up(tmp_path):
    vectors = read(write_vectors(tmp_path / "v.txt", ["a", "b"], np.eye(2)))
    first = means(vectors, ["a b", "a", "a"], idf=True)[0]
    assert first[1] / first[0] == pytest.approx(1 + np.log(4 / 2))


def test_the_first_words_and_the_datas_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_files, "_BLOCK_BYTES", 2000)
    vectors = read(write_vectors(tmp_path / "v.txt"), [WORDS[5], WORDS[200]], room=10 * (32 + 16))
    assert (len(vectors.table), vectors.common) == (11, 10)
    found = means(vectors, [WORDS[9], WORDS[10], WORDS[200]])
    assert found.any(axis=1).tolist() == [True, False, True]
    np.testing.assert_allclose(found[[0, 2]], unit_rows(word_vectors()[[9, 200]]), atol=0.01)


def test_a_fold_learns_nothing_from_held_out_rows(tmp_path):
    path, train = write_vectors(tmp_path / "v.txt"), [" ".join(WORDS[n:9]) for n in range(8)]

    def fitted(held):
        source, rows = read(path, train + held, room=500), corpus_of(train + held).rows()
        features = Features(words=(), embedding="idf-vectors", source=source)
        featurizer = features.fit(rows.take(np.arange(8)))
        return dense(featurizer.transform(rows)), featurizer.knows(rows)

    (first, known), (second, _) = fitted([WORDS[100]]), fitted([WORDS[0]] * 5)
    assert np.array_equal(first[:8], second[:8])
    assert np.abs(first[:8].mean(axis=0)).max() < 1e-5
    assert np.square(first[:8]).sum(axis=1).mean() == pytest.approx(1)
    assert not known[8]  # its word is in the table only because it was held out
    assert not first[8].any()


def test_a_model2vec_folder(tmp_path):
    need_extra()
    write_tokenizer(tmp_path)
    vectors = word_vectors()
    mapping, weights = np.arange(363)[::-1] % 360, np.arange(1, 364, dtype=np.float32)
    arrays = {"embeddings": vectors, "mapping": mapping, "weights": weights}
    safetensors.numpy.save_file(arrays, tmp_path / "model.safetensors")
    found = means(read(tmp_path), [f"{WORDS[0]} unheard {WORDS[7]} {WORDS[0]}", "unheard"])
    expected = 2 * 4 * vectors[mapping[3]] + 11 * vectors[mapping[10]]
    np.testing.assert_allclose(found[:1], unit_rows(expected[None]), atol=0.01)
    assert found.any(axis=1).tolist() == [True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no words"),
        (b"text,label\nhi,a\n", "starts with 'text,label'"),
        (b"2 3\nthe \0\0\x80?", "binary file"),
        (b"a 1 2 3\nb 1 2", "line 2 has 2 numbers, and the first has 3"),
        (b"2 2\na 1 2\nb 1 x\n", "line 3 has a value that is no number"),
        (b"a 1 nan\n", "line 1 has a value that is no number"),
        (gzip.compress(GLOVE)[:-9], "Cannot read the vectors"),
        (b"PK\x03\x04 cut", "Cannot read the vectors"),
        (None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_explained(tmp_path, content, message):
    if content is not None:
        (tmp_path / "v").write_bytes(content)
    with pytest.raises(SortalError, match=message):
        read(tmp_path / "v")


def test_a_wrong_folder_is_explained(tmp_path):
    with pytest.raises(SortalError, match="not a Model2Vec model"):
        read(tmp_path)


@pytest.mark.parametrize("negation", ["n't", "not"])
def test_a_contraction_without_a_vector_is_read_as_its_two_parts(tmp_path, negation):
    words = ["do", negation, "like", "can", "isn't"]
    vectors = read(write_vectors(tmp_path / "v.txt", words, np.eye(5)))
    texts = ["don't like", "DON’T do", "cannot", "shan't", "isn't", "like it"]
    expected = [[1, 1, 1, 0, 0], [2, 1, 0, 0, 0], [0, 1, 0, 1, 0], *np.eye(5)[[1, 4, 2]]]
    np.testing.assert_allclose(means(vectors, texts), unit_rows(np.array(expected)), 1e-6)
    weights = vectors.fit_weights(corpus_of(["don't do", "like"]).rows(), PLAIN, idf=True)
    assert weights[0] == weights[2]  # each is in one text

    older = replace(vectors, splits_contractions=type(vectors).splits_contractions)
    assert np.array_equal(*means(older, ["don't like", "like"]))
