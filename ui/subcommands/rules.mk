# The compiler's own list of dependencies leaves out an embedded file.
$(BUILD)/obj/ui/subcommands/manual.o: doc/meminspect.1.in
$(BUILD)/obj/ui/subcommands/share_compare.o: ui/subcommands/share_timeline.html
