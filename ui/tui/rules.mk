# The descriptions that the screen falls back on, as a value of TERMINFO_DIRS.
CARRIED_TERMINALS := xterm xterm-256color screen screen-256color linux vt100

$(BUILD)/terminals.txt: ui/tui/rules.mk
	@mkdir -p $(@D)
	set -e; for name in $(CARRIED_TERMINALS); do infocmp -0 -q -x -Q2 $$name; done >$@.new
	grep -o 'b64:.*' $@.new | paste -s -d : | tr -d '\n' >$@
	rm $@.new

$(BUILD)/obj/ui/tui/terminfo.o: $(BUILD)/terminals.txt
