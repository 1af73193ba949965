SEPARATE += src/launch/stub.c

$(BUILD)/stub.so: src/launch/stub.c src/launch/preload_config.h src/agent/os.h
	@mkdir -p $(@D)
	$(CC) $(FREESTANDING) -fPIC -shared -nostdlib -s -Wl,-z,initfirst,-z,noexecstack,--hash-style=both -o $@ $<

$(BUILD)/obj/src/launch/exec_gate.o: $(BUILD)/stub.so
