#include "jvm/wire/frames.h"

#include "jvm/wire/names.h"
#include "jvm/wire/unicode.h"

// Allocations in the platform's own classes are attributed to their caller.
struct frame frame_get(struct packet *packet, struct notes *text)
{
    scoped_free char *signature = packet_get_text(packet);
    scoped_free char *method = unicode_from_modified(packet_get_text(packet));
    scoped_free char *file = unicode_from_modified(packet_get_text(packet));
    scoped_free char *class = name_from_signature(signature ?: "");
    return (struct frame){.function = notes_format(text, "%s.%s", class, method ?: ""),
                          .file = file && *file ? notes_keep(text, file) : NULL,
                          .line = packet_get(packet, 4),
                          .wrapper = name_is_platform(class)};
}
