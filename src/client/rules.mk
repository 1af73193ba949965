# The client library, under the names that fork-sharing-checker's users link with.
CLIENT_LIBRARY := libfork-sharing-checker.so
CLIENT_HEADER := fork-sharing-checker/Checker.h

SEPARATE += src/client/client.c
PRODUCTS += $(BUILD)/$(CLIENT_LIBRARY)
INSTALLS += install-client
INSTALLED += lib/$(CLIENT_LIBRARY) include/$(CLIENT_HEADER) lib/pkgconfig/fork-sharing-checker.pc
OWN_FOLDERS += include/$(dir $(CLIENT_HEADER))

# Bound at load time: binding at the first call would write to, and so copy, a page of a forked child.
# Never instrumented: the programs that load it have no sanitizer's runtime.
$(BUILD)/$(CLIENT_LIBRARY): src/client/client.c src/client/protocol.h src/client/$(CLIENT_HEADER)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_FLAGS) $(CPPFLAGS) $(filter-out -fsanitize=% --coverage,$(CFLAGS)) $(LDFLAGS) \
		-shared -fPIC -pthread -Wl,-soname,$(CLIENT_LIBRARY),-z,now -o $@ $< -ldl

.PHONY: install-client
install-client: $(BUILD)/$(CLIENT_LIBRARY)
	install -D -m 755 $< $(DESTDIR)$(PREFIX)/lib/$(CLIENT_LIBRARY)
	install -D -m 644 src/client/$(CLIENT_HEADER) $(DESTDIR)$(PREFIX)/include/$(CLIENT_HEADER)
	printf '%s\n' 'prefix=$(PREFIX)' 'Name: fork-sharing-checker' 'Version: $(VERSION)' \
		'Description: Page dumps and copy-on-write reports from inside a program' \
		'Cflags: -I$${prefix}/include' 'Libs: -L$${prefix}/lib -lfork-sharing-checker' | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(PREFIX)/lib/pkgconfig/fork-sharing-checker.pc
