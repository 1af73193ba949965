# The descriptions that the screen falls back on: a line for each, with its name and a value of TERMINFO.
CARRIED_TERMINALS := xterm xterm-256color screen screen-256color linux vt100

$(BUILD)/terminals.txt: ui/tui/rules.mk
	@mkdir -p $(@D)
	set -e; for name in $(CARRIED_TERMINALS); do \
		printf '\n%s ' $$name; infocmp -0 -q -x -Q2 $$name | grep -o 'b64:.*'; done >$@.new
	mv $@.new $@

$(BUILD)/obj/ui/tui/terminfo.o: $(BUILD)/terminals.txt
