# The compiler's own list of dependencies leaves out an embedded file.
$(BUILD)/obj/ui/subcommands/manual.o: doc/meminspect.1.in
