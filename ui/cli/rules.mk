# What is installed for people at a shell, and the ways to ship it all.
MANUAL := share/man/man1/meminspect.1
BASH_COMPLETION := share/bash-completion/completions/meminspect
ZSH_COMPLETION ?= share/zsh/site-functions/_meminspect

PRODUCTS += $(BUILD)/meminspect.1
INSTALLS += install-help
INSTALLED += $(MANUAL) $(BASH_COMPLETION) $(ZSH_COMPLETION) $(addprefix share/doc/meminspect/,$(notdir $(wildcard doc/*.md)))
OWN_FOLDERS += share/doc/meminspect

.PHONY: install-help dist archive deb

# For a cross-compiled program, EMULATOR is a command that can run it.
$(BUILD)/meminspect.1: $(BUILD)/meminspect
	$(EMULATOR) $< manual >$@.new && mv $@.new $@

install-help: $(BUILD)/meminspect.1
	install -D -m 644 $< $(DESTDIR)$(PREFIX)/$(MANUAL)
	install -D -m 644 ui/cli/completion/meminspect.bash $(DESTDIR)$(PREFIX)/$(BASH_COMPLETION)
	install -D -m 644 ui/cli/completion/meminspect.zsh $(DESTDIR)$(PREFIX)/$(ZSH_COMPLETION)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/meminspect doc/*.md

dist: archive static image ## the source archive, the static program and its container image

archive: ## the source archive alone
	scripts/dist $(VERSION) $(BUILD)

deb: all ## a Debian package
	+scripts/deb $(BUILD)
