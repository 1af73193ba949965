// A class's name is a hidden variable in 3.1 and 3.2, and a field since.
#include "ruby/objects/class_names.h"

#include "ruby/objects/members.h"
#include "runtime/scripts.h"

#include <string.h>

#define CLASS_NAME_MAX_BYTES 500

struct candidate {
    uint64_t key, value;
};

struct candidates {
    struct ruby_reader *reader;
    struct ruby_object klass;
    VEC(struct candidate) list;
};

static bool add_candidate(void *context, struct member member)
{
    struct candidates *candidates = context;
    if (member.kind > MEMBER_NAMED_VARIABLE)
        return false;
    uint64_t key = ruby_member_serial(candidates->reader, &candidates->klass, member);
    vec_push(&candidates->list, (struct candidate){key, member.value});
    return candidates->list.count < CHAIN_MAX;
}

static void candidates_deinit(struct candidates *candidates)
{
    vec_deinit(&candidates->list);
}

// The key of a field is its index.
static struct candidates list_candidates(struct ruby_reader *reader, uint64_t klass)
{
    struct candidates candidates = {.reader = reader};
    struct range fields = ruby_class_fields(reader, klass);
    if (reader->layout->version >= 33) {
        for (uint64_t at = fields.start; at < fields.end; at += WORD)
            vec_push(&candidates.list, (struct candidate){(at - fields.start) / WORD, ruby_word(reader, at)});
    } else if (ruby_slot_read(reader, klass, 2 * WORD, &candidates.klass) &&
               ruby_is_namespace(&candidates.klass)) {
        ruby_members_each(reader, &candidates.klass, add_candidate, &candidates);
    }
    return candidates;
}

char *ruby_class_own_name(struct ruby_reader *reader, uint64_t klass)
{
    SCOPED(candidates_deinit) struct candidates candidates = list_candidates(reader, klass);
    vec_each (candidate, &candidates.list)
        if (candidate->key == reader->name_key)
            return ruby_text(reader, candidate->value, CLASS_NAME_MAX_BYTES);
    return NULL;
}

uint64_t ruby_core_class(struct ruby_reader *reader, const char *name)
{
    scoped_free char *symbol = xasprintf("rb_c%s", name);
    return ruby_word(reader, scripts_variable(reader->ruby.module, symbol));
}

static bool is_named_rightly(struct ruby_reader *reader, const char *name)
{
    scoped_free char *found = ruby_class_own_name(reader, ruby_core_class(reader, name));
    return found && strcmp(found, name) == 0;
}

bool ruby_class_names_learn(struct ruby_reader *reader, struct error *err)
{
    if (!ruby_core_class(reader, "Rational"))
        return error_set(err, "the Ruby interpreter is not running in this process now");
    SCOPED(candidates_deinit) struct candidates candidates = list_candidates(reader, reader->object_class);
    vec_each (candidate, &candidates.list) {
        reader->name_key = candidate->key;
        if (is_named_rightly(reader, "Object") && is_named_rightly(reader, "Rational"))
            return true;
    }
    return error_set(err, "this build of Ruby keeps its classes in a way that we do not know");
}

char *ruby_class_name(struct ruby_reader *reader, uint64_t klass)
{
    klass = ruby_real_class(reader, klass);
    return klass ? ruby_class_own_name(reader, klass) ?: xstrdup("(anonymous)") : xstrdup(INTERNAL_TYPE);
}
