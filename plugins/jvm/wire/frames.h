#pragma once

#include "jvm/wire/packet.h"
#include "runtime/objects.h"

// Reads a frame as our agent writes it. `text` keeps its strings.
struct frame frame_get(struct packet *packet, struct notes *text);
