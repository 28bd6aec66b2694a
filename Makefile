PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CONDA := $(abspath $(VENV))/conda
NEWEST := $(abspath $(VENV))/newest

.PHONY: test-newest demo test lint lemmatisers encoder finetune

demo: $(VENV)/installed
	$(BIN)/sortal train examples/tickets.csv
	$(BIN)/sortal predict tickets.sortal examples/new_tickets.csv

test: $(VENV)/installed-dev
	$(BIN)/pytest

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Without these, the tests of lemmas are skipped.
lemmatisers: $(VENV)/installed-lemmatisers $(VENV)/installed-lemma-data

# Without this, the tests of sentence encoders are skipped.
encoder: $(VENV)/installed-encoder

# Without this, the tests of fine-tuning are skipped.
finetune: $(VENV)/installed-finetune

# What leans most on the versions of Python and NumPy, from an installed wheel. Needs micromamba.
test-newest:
	test -x $(NEWEST)/bin/python || micromamba create --yes --quiet --prefix $(NEWEST) \
		--channel conda-forge python=3.15 pip
	$(NEWEST)/bin/python -m pip install --quiet . hypothesis pytest
	$(NEWEST)/bin/python -m pytest tests/fixtures tests/model/test_recipes.py tests/text/test_tokeniser.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev,cluster,serve]'
	touch $@ $(VENV)/installed

$(VENV)/installed-lemmatisers: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[lemmas,spacy,wordnet]'
	touch $@

$(VENV)/installed-encoder: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[encoder]'
	touch $@

# PyTorch first, so that the extra does not choose a newer build. On Linux, PIP_EXTRA_INDEX_URL
# can name PyTorch's index of CPU builds, which saves several gigabytes of CUDA libraries.
$(VENV)/installed-finetune: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[finetune]'
	touch $@

# spaCy's model and WordNet are not on PyPI. They are copied, since NLTK refuses hard links.
$(VENV)/installed-lemma-data: | $(BIN)/pip
	rm -rf $(CONDA)
	micromamba create --yes --quiet --no-deps --prefix $(CONDA) --channel conda-forge \
		'spacy-model-en_core_web_sm=3.8' nltk_data
	cp -R $(CONDA)/en_core_web_sm* \
		"$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"
	mkdir -p $(VENV)/nltk_data/corpora
	cp -R $(addprefix $(CONDA)/lib/nltk_data/corpora/,wordnet omw-1.4) $(VENV)/nltk_data/corpora
	chmod -R go-w $(VENV)/nltk_data
	rm -rf $(CONDA)
	touch $@
