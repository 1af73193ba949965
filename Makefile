# Builds build/meminspect. It installs no system packages: scripts/setup does that.
# A folder with more to build than its .c files says so in its own rules.mk.

VERSION := 0.1.0
BUILD ?= build
PROGRAM ?= $(BUILD)/meminspect
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
PREFIX ?= /usr/local
# The tools that go with the compiler, which may be a cross-compiler.
LD := $(shell $(CC) -print-prog-name=ld)
OBJCOPY := $(shell $(CC) -print-prog-name=objcopy)
STRIP := $(shell $(CC) -print-prog-name=strip)
PKG_CONFIG ?= pkg-config
PYTHON ?= /usr/bin/python3

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
PACKAGES := libdw libelf libunwind-ptrace libunwind-generic ncursesw readline sqlite3 jansson libmicrohttpd zlib liblzma libzstd
PROJECT_FLAGS = -std=gnu11 -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -DBUILD_DIR='"$(BUILD)"' \
	-iquote src -iquote ui -iquote plugins $(WARNINGS)
PACKAGE_FLAGS := $(shell $(PKG_CONFIG) --cflags $(PACKAGES))
PACKAGE_LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES))
LIBS = -Wl,--as-needed $(PACKAGE_LIBS) $(ARCH_LIBS) -liberty -lm -pthread
COMPILE = $(CC) $(PROJECT_FLAGS) $(PACKAGE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP

# A rules.mk may add to these.
SEPARATE :=      # sources that are no part of the program
PRODUCTS :=      # what `make` builds beside the program
TEST_PRODUCTS := # what the tests need beside that
INSTALLS :=      # targets that `make install` also makes
INSTALLED :=     # what they install, for `make uninstall`
OWN_FOLDERS :=   # the folders among that which no other package uses

.PHONY: all help compile-commands test test-build test-asan test-tsan coverage unit unit-build print-flags \
	lint format bench stress matrix install uninstall clean
all:

include $(sort $(shell find src ui plugins tests -name rules.mk))

SOURCES := $(filter-out $(SEPARATE),$(sort $(shell find src ui plugins -name '*.c')))
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o)

all: $(PROGRAM) $(PRODUCTS) ## build the program and the client library

$(PROGRAM): $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) $(RUNTIME_FLAGS) -o $@ $^ $(LIBS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

# Unit tests link the whole program but its main, and run twice: as it is shipped, and under the sanitizers.
OTHER_UNITS := $(foreach other,$(filter-out $(ARCH),$(notdir $(patsubst %/,%,$(wildcard src/arch/*/)))),%_$(other).c)
UNITS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(filter-out $(OTHER_UNITS),$(wildcard tests/unit/test_*.c)))
SANITIZE := -O1 -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -DTABLE_MIN_BYTES=4096

$(UNITS) $(BUILD)/fuzzer: $(filter-out %/ui/main.o,$(OBJECTS)) \
	$(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/support/*.c))

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

unit-build: $(UNITS)

unit: $(or $(UNIT_TESTS:%=$(BUILD)/unit/%),$(UNITS)) ## the unit tests alone; UNIT_TESTS=test_x chooses
	set -e; for unit in $^; do $$unit; done

test-build: all $(TEST_PRODUCTS)

test: test-build unit ## the unit and end-to-end tests; scripts/test first installs what they need
	$(MAKE) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)' unit
	$(PYTHON) -m pytest -n auto tests/e2e

# These three take TESTS, pytest's arguments from within tests/e2e, as in TESTS='test_http.py -k token'.
JOBS ?= auto
THREADED_TESTS := test_screen.py test_trend_view.py test_shell.py test_http.py test_metrics.py test_cow.py \
	test_checker.py test_leaks.py test_pauses.py test_patching.py test_stacks.py test_verbose.py
INSTRUMENTED = PYTHON=$(PYTHON) scripts/instrumented
# As shared libraries, GCC's runtimes must be loaded first, and UBSan's ignores log_path. Clang's are static anyway.
STATIC_RUNTIMES = $(if $(findstring clang,$(shell $(CC) --version)),,-static-libasan -static-libubsan -static-libtsan)

test-asan: ## the end-to-end tests under ASan and UBSan, with the check for leaks; TESTS=test_x.py chooses
	$(MAKE) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)' RUNTIME_FLAGS='$(STATIC_RUNTIMES)' test-build
	$(INSTRUMENTED) address $(BUILD)/sanitized -n $(JOBS) $(TESTS)

test-tsan: ## the end-to-end tests of the threaded parts under TSan; TESTS chooses others
	$(MAKE) BUILD=$(BUILD)/tsan CFLAGS='-O1 -g -fsanitize=thread' RUNTIME_FLAGS='$(STATIC_RUNTIMES)' test-build
	$(INSTRUMENTED) thread $(BUILD)/tsan -n $(JOBS) $(or $(TESTS),$(THREADED_TESTS))

COVERED = BUILD=$(BUILD)/coverage CFLAGS='-O0 -g --coverage -fprofile-update=atomic'

coverage: ## the lines that the tests run, by folder and as HTML; TESTS and UNIT_TESTS choose
	$(MAKE) $(COVERED) test-build
	find $(BUILD)/coverage -name '*.gcda' -delete
	$(MAKE) $(COVERED) unit
	$(INSTRUMENTED) coverage $(BUILD)/coverage -n $(JOBS) $(TESTS)
	$(PYTHON) scripts/coverage_report.py $(BUILD)/coverage

stress: test-build ## the long tests, for about an hour
	$(PYTHON) -m pytest -n 2 -m stress tests/e2e

matrix: test-build ## tests on other kernels and distributions
	scripts/matrix

bench: test-build ## the benchmarks; ONLY=overhead runs one
	scripts/interpreters memray
	$(PYTHON) tests/bench/run.py $(ONLY)

lint: ## the linters, and the check of the layers
	scripts/lint

format: ## format the C sources
	clang-format -i $$(git ls-files '*.c' '*.h' '*.cc')

help: ## this list
	@sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' Makefile $(filter %/rules.mk,$(MAKEFILE_LIST)) | expand -t 18

compile-commands: ## build/compile_commands.json, for clangd and other editors' tools
	@mkdir -p $(BUILD)
	$(PYTHON) scripts/compile_commands.py $(PROJECT_FLAGS) $(PACKAGE_FLAGS) >$(BUILD)/compile_commands.json

# What clang-tidy needs to read a source.
print-flags:
	@echo $(PROJECT_FLAGS) $(PACKAGE_FLAGS)

install: all $(INSTALLS) ## install under PREFIX
	install -D -m 755 $(BUILD)/meminspect $(DESTDIR)$(PREFIX)/bin/meminspect

uninstall: ## take that out again
	rm -f $(addprefix $(DESTDIR)$(PREFIX)/,bin/meminspect $(INSTALLED))
	for folder in $(addprefix $(DESTDIR)$(PREFIX)/,$(OWN_FOLDERS)); do \
		[ ! -d $$folder ] || rmdir --ignore-fail-on-non-empty $$folder; done

clean: ## remove what was built
	rm -rf $(BUILD)

# Only pattern rules name these, so make would delete them.
.SECONDARY: $(UNITS:$(BUILD)/unit/%=$(BUILD)/obj/tests/unit/%.o) $(READERS:%.c=$(BUILD)/obj/%.o)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
