PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OUT ?= out
BOOTS ?= 4
RELEASE ?= 1
export PYTHON

BUILD_NEEDS := clang:clang gcc:cc libc6-dev:/usr/include/stdio.h \
	libbpf-dev:/usr/include/bpf/bpf_helpers.h python3-venv:import-ensurepip
LAB_NEEDS := qemu-system-x86:qemu-system-x86_64 cpio:cpio util-linux:setpriv \
	debian-archive-keyring:/usr/share/keyrings/debian-archive-keyring.gpg
WHEEL_NEEDS := dpkg-dev:dpkg-source \
	debian-archive-keyring:/usr/share/keyrings/debian-archive-keyring.gpg
PACKAGE_NEEDS := $(WHEEL_NEEDS) binutils:strip rpm:rpmbuild
UNIT_NEEDS := bpftool:/usr/sbin/bpftool
TEST_NEEDS := $(PACKAGE_NEEDS) e2fsprogs:/sbin/mke2fs \
	chromium:chromium linux-perf:perf qemu-system-arm:qemu-system-aarch64 \
	openscap-scanner:oscap ssg-nondebian:/usr/share/xml/scap/ssg/content/ssg-rhel9-oval.xml \
	gcc-aarch64-linux-gnu:aarch64-linux-gnu-gcc \
	libc6-dev-arm64-cross:/usr/aarch64-linux-gnu/include/stdio.h
NATIVE := $(wildcard bpf/*.c bpf/*.h bpf/*/*.h tools/*/*.[ch] packaging/*)
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup

.PHONY: demo study packages wheel docs test-unit test test-all bench lint build unit-tools lab-tools test-tools clean

# With its mitigations off a guest runs faster, and about half of its layouts are good.
demo: build lab-tools  ## Draw layouts on a real kernel, count their misses, and cure them
	rm -rf $(OUT)/demo
	$(BIN)/auditlens lab run --kernel 6.12 --boots $(BOOTS) --draws 4 --churn --cache-model --place \
		--append mitigations=off --jobs 2 -o $(OUT)/demo
	$(BIN)/auditlens report $(OUT)/demo --replay --html $(OUT)/demo.html

study: build lab-tools  ## The study in docs/study.md
	for kernel in 6.1 6.12; do \
		$(BIN)/auditlens lab run --kernel $$kernel --boots 5 --draws 20 --churn 1000 --cache-model \
			--jobs 2 -o $(OUT)/study/$$kernel || exit; \
	done
	$(BIN)/auditlens report $(OUT)/study --replay --html $(OUT)/study.html
	$(BIN)/auditlens compare $(OUT)/study/6.1 $(OUT)/study/6.12

packages: build  ## A .deb, an .rpm and a single file, each with its own Python, in dist/
	@scripts/system-packages $(PACKAGE_NEEDS)
	$(BIN)/python scripts/build_packages.py dist --release $(RELEASE)

wheel: build  ## A wheel and a .pyz for the host's own Python, in dist/
	@scripts/system-packages $(WHEEL_NEEDS)
	$(BIN)/python scripts/build_wheel.py dist

docs: build  ## Rewrite the pages that come from the code
	$(BIN)/python scripts/write_docs.py

test-unit: build unit-tools  ## The quick tests, which need no guest, browser or build of their own
	$(PYTEST) -m 'not slow' tests/unit

test: build test-tools  ## Those, an install, the report in a browser, and tests in guests
	$(PYTEST) -m 'not slow'

test-all: build test-tools  ## The same, and the wide matrices
	$(PYTEST)

bench: build lab-tools  ## Speed and accuracy against peers; ONLY=name picks one
	@scripts/system-packages time:/usr/bin/time
	$(BIN)/python -m benchmarks $(ONLY)

lint: build  ## Style, types, and the layers in pyproject.toml
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p auditlens -p benchmarks -m setup
	$(BIN)/mypy scripts
	$(BIN)/lint-imports --no-cache

build: $(VENV)/.built

$(VENV)/.built: setup.py pyproject.toml $(NATIVE)
	@scripts/system-packages $(BUILD_NEEDS)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	PYTHONWARNINGS=ignore $(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

lab-tools:
	@scripts/system-packages $(LAB_NEEDS)

unit-tools:
	@scripts/system-packages $(UNIT_NEEDS)

test-tools: unit-tools lab-tools
	@scripts/system-packages $(TEST_NEEDS)

clean:
	rm -rf $(VENV) $(OUT) build dist *.egg-info bpf/objects tools/bench/bin \
		tools/shipped analysis/syscalls.json
