#include "symbols/data_types.h"

#include "base/text.h"
#include "memory/scan_step.h"
#include "symbols/debug_info.h"

#include <dwarf.h>
#include <string.h>

#define NESTING_MAX 32
#define MEMBER_VISITS_MAX 4096 // damaged DWARF can nest a structure in itself

static Dwarf_Die ambiguous; // several structures of different sizes have the name

static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type);
}

static bool is_structure(Dwarf_Die *die)
{
    return dwarf_tag(die) == DW_TAG_structure_type || dwarf_tag(die) == DW_TAG_class_type;
}

static uint64_t key_of(const char *name)
{
    return map_hash(0, name, strlen(name));
}

static void keep(struct map *map, uint64_t key, const Dwarf_Die *die)
{
    map_put(map, key, memcpy(xmalloc(sizeof *die), die, sizeof *die));
}

static bool address_of(Dwarf_Die *variable, uint64_t *address)
{
    Dwarf_Attribute location, indexed;
    Dwarf_Op *steps = NULL;
    size_t count = 0;
    if (!dwarf_attr(variable, DW_AT_location, &location) || dwarf_whatform(&location) == DW_FORM_sec_offset ||
        dwarf_getlocation(&location, &steps, &count) != 0 || !count)
        return false;
    *address = steps[0].number;
    if (count == 2 &&
        (steps[1].atom == DW_OP_form_tls_address || steps[1].atom == DW_OP_GNU_push_tls_address)) {
        *address |= DATA_THREAD_LOCAL;
        return true;
    }
    if (count == 1 && steps[0].atom == DW_OP_addrx)
        return dwarf_getlocation_attr(&location, steps, &indexed) == 0 &&
               dwarf_formaddr(&indexed, address) == 0;
    return count == 1 && steps[0].atom == DW_OP_addr;
}

static void add_definition(struct data_types *types, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    if (!name || dwarf_bytesize(die) <= 0)
        return;
    Dwarf_Die *known = map_get(&types->definitions, key_of(name));
    if (!known) {
        keep(&types->definitions, key_of(name), die);
    } else if (known != &ambiguous && dwarf_bytesize(known) != dwarf_bytesize(die)) {
        free(known);
        map_put(&types->definitions, key_of(name), &ambiguous);
    }
}

static void index_children(struct data_types *types, Dwarf_Die *parent, unsigned nesting)
{
    Dwarf_Die die, type;
    uint64_t address = 0;
    if (nesting == NESTING_MAX || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_variable && address_of(&die, &address) && !map_get(&types->variables, address) &&
            type_of(&die, &type))
            keep(&types->variables, address, &type);
        else if (is_structure(&die))
            add_definition(types, &die);
        else if (tag == DW_TAG_namespace || tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block)
            index_children(types, &die, nesting + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

bool data_types_read(struct data_types *types, struct module *module)
{
    Dwarf *dwarf = debug_info_dwarf(module);
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        if (!scan_step("reading the types of variables", types->variables.count, 0))
            return false;
        index_children(types, &die, 0);
    }
    return true;
}

static void free_dies(struct map *map)
{
    map_each (entry, map)
        if (entry->value != &ambiguous)
            free(entry->value);
    map_deinit(map);
}

void data_types_deinit(struct data_types *types)
{
    free_dies(&types->variables);
    free_dies(&types->definitions);
}

Dwarf_Die *data_type_of_variable(const struct data_types *types, uint64_t address)
{
    return map_get(&types->variables, address);
}

// Looks through typedefs and qualifiers, and from a declaration to the definition.
static bool find_structure(const struct data_types *types, Dwarf_Die *type, Dwarf_Die *structure)
{
    if (dwarf_peel_type(type, structure) != 0 || !is_structure(structure))
        return false;
    if (!dwarf_hasattr(structure, DW_AT_declaration))
        return true;
    const Dwarf_Die *definition = map_get(&types->definitions, key_of(dwarf_diename(structure) ?: ""));
    if (!definition || definition == &ambiguous)
        return false;
    *structure = *definition;
    return true;
}

// Rust's DWARF names no file for a type, so there the author's cannot be told from the library's.
static bool is_authored(Dwarf_Die *structure)
{
    const char *file = dwarf_decl_file(structure);
    Dwarf_Die unit;
    if (!file)
        return dwarf_diecu(structure, &unit, NULL, NULL) && dwarf_srclang(&unit) != DW_LANG_Rust;
    return !strstr(file, "/include/c++/") && !text_starts(file, "/usr/include/") &&
           !text_starts(file, "/usr/lib/");
}

Dwarf_Die data_type_element(Dwarf_Die *type)
{
    Dwarf_Die plain, element;
    return dwarf_peel_type(type, &plain) == 0 && dwarf_tag(&plain) == DW_TAG_array_type &&
                   type_of(&plain, &element)
               ? element
               : *type;
}

uint64_t data_type_size(Dwarf_Die *type)
{
    Dwarf_Word size = 0;
    return dwarf_aggregate_size(type, &size) == 0 ? size : 0;
}

// False for a static member, a bit field, a virtual base, and whatever is no member.
static bool read_member(Dwarf_Die *die, uint64_t base, struct data_member *member)
{
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    if ((dwarf_tag(die) != DW_TAG_member && dwarf_tag(die) != DW_TAG_inheritance) ||
        dwarf_formudata(dwarf_attr(die, DW_AT_data_member_location, &attribute), &offset) != 0 ||
        !type_of(die, &member->type))
        return false;
    member->name = dwarf_diename(die);
    member->offset = base + offset;
    member->size = data_type_size(&member->type);
    return true;
}

static void add_members(const struct data_types *types, Dwarf_Die *type, uint64_t base,
                        data_member_list *members, unsigned *visits)
{
    Dwarf_Die structure, die, plain;
    struct data_member member;
    if (!find_structure(types, type, &structure) || !is_authored(&structure) ||
        dwarf_child(&structure, &die) != 0)
        return;
    do {
        if (!read_member(&die, base, &member) || ++*visits > MEMBER_VISITS_MAX)
            continue;
        if (!member.name)
            add_members(types, &member.type, member.offset, members, visits);
        else if (member.size >= sizeof(void *) && !dwarf_hasattr(&die, DW_AT_artificial) &&
                 dwarf_peel_type(&member.type, &plain) == 0 && dwarf_tag(&plain) != DW_TAG_base_type)
            vec_push(members, member);
    } while (dwarf_siblingof(&die, &die) == 0);
}

void data_type_members(const struct data_types *types, Dwarf_Die *type, data_member_list *members)
{
    add_members(types, type, 0, members, &(unsigned){0});
}

static bool is_smart_pointer(Dwarf_Die *structure)
{
    const char *name = dwarf_diename(structure) ?: "";
    return text_starts(name, "unique_ptr<") || text_starts(name, "shared_ptr<") ||
           text_starts(name, "intrusive_ptr<") || text_starts(name, "atomic<");
}

// `visits` is NULL until a smart pointer has been entered.
static bool find_pointee(const struct data_types *types, Dwarf_Die *type, Dwarf_Die *pointee,
                         uint64_t *offset, unsigned *visits)
{
    Dwarf_Die plain, die;
    struct data_member member;
    if (dwarf_peel_type(type, &plain) != 0)
        return false;
    if (dwarf_tag(&plain) == DW_TAG_pointer_type || dwarf_tag(&plain) == DW_TAG_reference_type)
        return type_of(&plain, &die) && find_structure(types, &die, pointee) && is_authored(pointee);
    if (!is_structure(&plain) || (!visits && !is_smart_pointer(&plain)) || dwarf_child(&plain, &die) != 0)
        return false;
    unsigned first_visits = 0;
    visits = visits ?: &first_visits;
    do {
        if (read_member(&die, *offset, &member) && ++*visits < MEMBER_VISITS_MAX &&
            find_pointee(types, &member.type, pointee, &member.offset, visits)) {
            *offset = member.offset;
            return true;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

bool data_type_pointee(const struct data_types *types, Dwarf_Die *type, Dwarf_Die *pointee, uint64_t *offset)
{
    *offset = 0;
    return find_pointee(types, type, pointee, offset, NULL);
}

char *data_type_name(Dwarf_Die *type)
{
    Dwarf_Die die = *type;
    scoped_free char *suffix = xstrdup("");
    for (unsigned nesting = 0; nesting < NESTING_MAX; nesting++) {
        const char *name = dwarf_diename(&die);
        if (name) {
            int length = (int)strcspn(name, "<");
            return xasprintf("%.*s%s%s", length, name, name[length] ? "<>" : "", suffix);
        }
        int tag = dwarf_tag(&die);
        scoped_free char *outer = suffix;
        suffix = xasprintf("%s%s",
                           tag == DW_TAG_pointer_type ? " *"
                           : tag == DW_TAG_array_type ? "[]"
                                                      : "",
                           outer);
        if (!type_of(&die, &die))
            return tag == DW_TAG_pointer_type ? xasprintf("void%s", suffix) : NULL;
    }
    return NULL;
}
