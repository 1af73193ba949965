# Builds build/meminspect. It installs no system packages: scripts/setup does that.
# A folder with more to build than its .c files says so in its own rules.mk.

VERSION := 0.1.0
BUILD ?= build
PROGRAM ?= $(BUILD)/meminspect
PREFIX ?= /usr/local
PYTHON ?= /usr/bin/python3

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
PACKAGES := libdw libelf libunwind-ptrace libunwind-generic ncursesw readline sqlite3 jansson libmicrohttpd zlib
PROJECT_FLAGS = -std=gnu11 -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -DBUILD_DIR='"$(BUILD)"' \
	-iquote src -iquote ui -iquote plugins $(WARNINGS)
PACKAGE_FLAGS := $(shell pkg-config --cflags $(PACKAGES))
LIBS := -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) -lZydis -liberty -lm -pthread
COMPILE = $(CC) $(PROJECT_FLAGS) $(PACKAGE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP

# A rules.mk may add to these.
SEPARATE :=      # sources that are no part of the program
PRODUCTS :=      # what `make` builds beside the program
TEST_PRODUCTS := # what the tests need beside that
INSTALLS :=      # targets that `make install` also makes
INSTALLED :=     # what they install, for `make uninstall`
OWN_FOLDERS :=   # the folders among that which no other package uses

.PHONY: all test test-build unit unit-build print-flags lint format bench stress matrix install uninstall clean
all:

include $(sort $(shell find src ui plugins tests -name rules.mk))

SOURCES := $(filter-out $(SEPARATE),$(sort $(shell find src ui plugins -name '*.c')))
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o)

all: $(PROGRAM) $(PRODUCTS)

$(PROGRAM): $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

# Unit tests link the whole program but its main, and run twice: as it is shipped, and under the sanitizers.
UNITS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
SANITIZE := -O1 -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all

$(UNITS) $(BUILD)/fuzzer: $(filter-out %/ui/main.o,$(OBJECTS))

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

unit-build: $(UNITS)

unit: $(UNITS)
	set -e; for unit in $^; do $$unit; done

test-build: all $(TEST_PRODUCTS)

test: test-build unit
	$(MAKE) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)' unit
	$(PYTHON) -m pytest -n auto tests/e2e

stress: test-build
	$(PYTHON) -m pytest -n 2 -m stress tests/e2e

matrix: test-build
	scripts/matrix

bench: test-build
	scripts/interpreters memray
	$(PYTHON) tests/bench/run.py $(ONLY)

lint:
	scripts/lint

format:
	clang-format -i $$(git ls-files '*.c' '*.h' '*.cc')

# What clang-tidy needs to read a source.
print-flags:
	@echo $(PROJECT_FLAGS) $(PACKAGE_FLAGS)

install: all $(INSTALLS)
	install -D -m 755 $(BUILD)/meminspect $(DESTDIR)$(PREFIX)/bin/meminspect

uninstall:
	rm -f $(addprefix $(DESTDIR)$(PREFIX)/,bin/meminspect $(INSTALLED))
	for folder in $(addprefix $(DESTDIR)$(PREFIX)/,$(OWN_FOLDERS)); do \
		[ ! -d $$folder ] || rmdir --ignore-fail-on-non-empty $$folder; done

clean:
	rm -rf $(BUILD)

.SECONDARY:
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
