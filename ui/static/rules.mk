# The program as one file: the same objects, linked with the archives of its libraries.
STATIC := $(BUILD)/static
STATIC_SOURCES := $(wildcard ui/static/*.c)
SEPARATE += $(STATIC_SOURCES)

UTF8_CTYPE ?= $(firstword $(wildcard /usr/lib/locale/C.utf8/LC_CTYPE /usr/lib/locale/C.UTF-8/LC_CTYPE))
PROJECT_FLAGS += -DUTF8_CTYPE='"$(UTF8_CTYPE)"'
STATIC_LIBS = $(shell $(PKG_CONFIG) --static --libs $(filter-out libmicrohttpd,$(PACKAGES))) -liberty -lm -pthread
STATIC_WRAPS := dlopen setlocale __open_nocancel
# glibc warns of every use of its name service, which ui/static/name_service.c confines to what is linked in.
NAME_SERVICE_WARNINGS := /: in function .*:$$/d; /in statically linked applications requires at runtime/d

.PHONY: static image
static: $(BUILD)/meminspect-static ## build/meminspect-static, which needs no other file

# The second name is for a PATH, and so for the tests.
$(BUILD)/meminspect-static: $(STATIC)/unstripped
	$(STRIP) -o $@ $<
	ln -f $@ $(STATIC)/meminspect

.SECONDEXPANSION:
$(STATIC)/unstripped: $$(OBJECTS) $(STATIC_SOURCES:%.c=$(BUILD)/obj/%.o) $(ARCH_LIBS:-l%=$(STATIC)/lib%.a) $(STATIC)/libmicrohttpd.a \
		| every-plugin
	$(CC) $(CFLAGS) $(LDFLAGS) -static $(STATIC_WRAPS:%=-Wl,--wrap=%) -Wl,-Map=$(STATIC)/map -o $@ $^ \
		-Wl,--start-group $(STATIC_LIBS) -Wl,--end-group 2>$@.log; \
		status=$$?; sed '$(NAME_SERVICE_WARNINGS)' $@.log >&2; exit $$status

$(STATIC)/libZydis.a:
	@mkdir -p $(@D)
	CC='$(CC)' scripts/static-zydis $@

# The distribution's archive has its security fixes, but refers to GnuTLS, which cannot be linked statically.
# The server never asks for TLS; ui/static/no_tls.c has the two functions that are called regardless.
$(STATIC)/libmicrohttpd.a: $(shell $(CC) -print-file-name=libmicrohttpd.a)
	@mkdir -p $(@D)
	$(OBJCOPY) --wildcard --weaken-symbol='gnutls_*' $< $@

image: $(BUILD)/meminspect-static ## that program as a container image
	$(PYTHON) scripts/image.py $(VERSION) $< $(STATIC)/map $(BUILD)/meminspect-$(VERSION)-image.tar
