# The JVMTI agent is a library that the program carries inside. It is linked against no C library, so that
# its symbols have no versions and bind to whichever one the target has.
JDK_HEADERS ?= $(patsubst %/jvmti.h,%,$(firstword $(wildcard \
	$(addsuffix /include/jvmti.h,$(JAVA_HOME) /usr/lib/jvm/default-java /usr/lib/jvm/*))))
JVM_AGENT_SOURCES := $(wildcard plugins/jvm/agent/*.c)
SEPARATE += $(JVM_AGENT_SOURCES)

ifeq ($(JDK_HEADERS),)
.PHONY: jvm-notice
all: jvm-notice
jvm-notice:
	@echo "notice: no jvmti.h, so the JVM agent is left out; install default-jdk-headless, or set JAVA_HOME" >&2
else
JDK_FLAGS := -isystem $(JDK_HEADERS) -isystem $(JDK_HEADERS)/linux
PROJECT_FLAGS += -DHAVE_JVM_AGENT $(JDK_FLAGS)

$(BUILD)/jvm-agent.so: $(JVM_AGENT_SOURCES) $(addprefix plugins/jvm/,wire/packet.c wire/packet.h wire/protocol.h wire/graph_log.h) \
		$(wildcard plugins/jvm/agent/*.h) src/agent/counting/poisson.h src/agent/our_library.h
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -O2 -fPIC -fvisibility=hidden -fno-stack-protector -U_FORTIFY_SOURCE $(BARE_ARCH_FLAGS) \
		-iquote src -iquote plugins $(JDK_FLAGS) $(WARNINGS) -shared -nostdlib \
		-Wl,-z,now,-z,nodelete,-z,noexecstack -o $@ $(filter %.c,$^)

$(BUILD)/obj/plugins/jvm/hotspot/loader.o: $(BUILD)/jvm-agent.so
endif
