$(BUILD)/obj/src/export/flamegraph.o: src/export/flamegraph.html
