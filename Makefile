PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
READY := .venv/.installed

.PHONY: train test test-convlab2 test-convlab3 lint install

train: $(READY)
	$(BIN)/python run/train_multiwoz.py --domains 3 $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

test-convlab2: $(READY)
	$(BIN)/python -m pytest -n 2 -m convlab2 --require-convlab2 $(ARGS)

test-convlab3: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[convlab3]'
	$(BIN)/python -m pytest -m convlab3 --require-convlab3 $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(READY)

$(READY): setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[cluster,convlab2,dev,gym,llm,tensorboard,web]'
	touch $@
