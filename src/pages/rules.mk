# The compiler's own list of dependencies leaves out an embedded file.
$(BUILD)/obj/ui/cli/share_compare.o: ui/cli/share_timeline.html
