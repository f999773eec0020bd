PYTHON ?= python$(shell cat .python-version)
VENV := .venv
BIN := $(VENV)/bin
PACKAGES := cache features models pipeline

# Values reach the shell as quoted environment variables, so spaces and quotes in a path stay text.
VARIABLES := DATA VIDEOS TRAIN VAL TEST CACHE RUN OUT WEIGHTS DEVICE PRECISION PART MODEL EPOCHS SEED CONFIG SIZE \
  BACKBONE CLIPS FRAMES RESIZE FORMAT TILES STUDY SEEDS MODELS SLURM PARTITION GPUS CPUS MEMORY TIME PARTS INIT_FROM
$(foreach name,$(VARIABLES),$(eval export GIVEN_$(name) := $$(value $(name))))
unexport $(VARIABLES)
option = $(if $(value $(2)),--$(1) "$$GIVEN_$(2)")
flag = $(if $(filter-out 0 no false,$(value $(2))),--$(1))
inputs = $(call option,data,DATA) $(call option,cache,CACHE) $(call option,device,DEVICE) $(call option,weights,WEIGHTS) \
  $(call flag,slurm,SLURM) $(call option,partition,PARTITION) $(call option,gpus,GPUS) \
  $(call option,cpus,CPUS) $(call option,memory,MEMORY) $(call option,time,TIME)
splits = $(call option,train,TRAIN) $(call option,val,VAL) $(call option,test,TEST)
extraction = $(call option,videos,VIDEOS) $(splits) \
  $(call option,backbone,BACKBONE) $(call option,clips,CLIPS) $(call option,frames,FRAMES) $(call option,resize,RESIZE) \
  $(call option,precision,PRECISION) $(call option,format,FORMAT) \
  $(call flag,tiles,TILES) $(call option,parts,PARTS)
training = $(call option,run,RUN) $(call option,model,MODEL) $(call option,epochs,EPOCHS) $(call option,seed,SEED) \
  $(call option,config,CONFIG) $(call option,init-from,INIT_FROM)

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help install demo extract train eval all review study test test-gpu bench lint FORCE

help: ## List the targets and their variables
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-9s %s\n", $$1, $$2}' Makefile
	@echo
	@echo "  DATA is a folder with videos/ and either questions.csv or train and test files, or a published data set as unpacked."
	@echo "  Paths:    VIDEOS TRAIN VAL TEST CACHE RUN OUT WEIGHTS CONFIG INIT_FROM"
	@echo "  Settings: DEVICE MODEL EPOCHS SEED SEEDS MODELS; ARGS passes further options to qtgvqa."
	@echo "  Features: BACKBONE CLIPS FRAMES RESIZE PRECISION FORMAT TILES PART"
	@echo "  Cluster:  SLURM=1, with PARTITION GPUS CPUS MEMORY TIME PARTS"

install: $(VENV)/installed ## Create .venv and install qtgvqa into it (TORCH=... gives pip another build of torch)

# A strict editable install links each file, so it is redone when the list of files changes.
$(VENV)/installed: setup.cfg pyproject.toml $(VENV)/files $(if $(filter command line,$(origin TORCH)),FORCE)
ifeq ($(origin TORCH),command line)
	@rm -f $@
	$(BIN)/pip uninstall --quiet --yes torch torchvision
	$(BIN)/pip install --quiet $(TORCH)
endif
	$(BIN)/pip install --quiet --editable '.[dev]' --config-settings editable_mode=strict
	@touch $@

$(VENV)/files: FORCE | $(BIN)/pip
	@list=$$(find $(PACKAGES) -name '*.py' -o -name '*.jinja' | LC_ALL=C sort); \
	  [ "$$list" = "$$(cat $@ 2>/dev/null)" ] || echo "$$list" > $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

demo: install ## Render a small traffic data set and run all three stages on it (SIZE=large for more)
	@$(BIN)/qtgvqa demo $(call option,size,SIZE) $(call option,device,DEVICE) $(call option,weights,WEIGHTS) $(ARGS)

extract: install ## Embed the videos and sentences of DATA into CACHE
	@$(BIN)/qtgvqa extract $(inputs) $(extraction) $(call option,part,PART) $(ARGS)

train: install ## Train from CACHE into RUN
	@$(BIN)/qtgvqa train $(inputs) $(call option,annotations,TRAIN) $(call option,val,VAL) $(call option,test,TEST) $(training) $(ARGS)

eval: install ## Evaluate RUN on the test file; write metrics, predictions and the report
	@$(BIN)/qtgvqa eval $(inputs) $(call option,annotations,TEST) $(call option,run,RUN) \
	  $(call option,out,OUT) $(call option,model,MODEL) $(call option,precision,PRECISION) $(ARGS)

all: install ## Extract, train and evaluate; with SLURM=1, as one chain of jobs
	@$(BIN)/qtgvqa all $(inputs) $(extraction) $(training) $(call option,out,OUT) $(ARGS)

review: install ## Write a page that shows each test question with its clips
	@$(BIN)/qtgvqa review $(call option,data,DATA) $(call option,cache,CACHE) $(call option,videos,VIDEOS) \
	  $(call option,annotations,TEST) $(call option,run,RUN) $(call option,out,OUT) $(call option,model,MODEL) \
	  $(call option,device,DEVICE) $(call option,weights,WEIGHTS) $(ARGS)

study: install ## Reproduce the paper's tables: STUDY=baselines, ablation, plugin or generalization
	@$(BIN)/qtgvqa study "$$GIVEN_STUDY" $(inputs) $(splits) $(call option,out,OUT) $(call option,seeds,SEEDS) \
	  $(call option,models,MODELS) $(call option,epochs,EPOCHS) $(call option,config,CONFIG) $(ARGS)

# Two files at a time, on a core each.
test: install ## Run the tests
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

test-gpu: install ## Run the tests that need a GPU; fails if there is none
	$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "no CUDA device")'
	$(BIN)/pytest -m gpu $(ARGS)

bench: install ## Time each stage beside plain yardsticks (ARGS=--help for options)
	@$(BIN)/python -m benchmarks $(ARGS)

lint: install ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy benchmarks
	$(BIN)/lint-imports
