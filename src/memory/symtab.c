#include "memory/symtab.h"

#include <gelf.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "base/progress.h"
#include "proc/own_memory.h"

static uint32_t head_of(const char *name)
{
    uint32_t head = 0;
    for (size_t i = 0; i < sizeof head && name[i]; i++)
        head = head << 8 | (uint8_t)name[i];
    return head;
}

void symtab_add(struct symtab *table, const Elf64_Sym *symbol, const char *name)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    // An undefined symbol can have an address: the PLT entry that stands for it in a non-PIE program.
    if (!name || !*name || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS ||
        (type != STT_FUNC && type != STT_OBJECT && type != STT_TLS))
        return;
    if (type == STT_TLS) {
        vec_push(&table->thread_locals,
                 (struct symbol){.name = name, .address = symbol->st_value, .size = symbol->st_size});
        return;
    }
    vec_push(&table->list, (struct symbol){
                               .name = name,
                               .head = head_of(name),
                               .address = symbol->st_value,
                               .size = symbol->st_size,
                               .function = type == STT_FUNC,
                               .global = ELF64_ST_BIND(symbol->st_info) != STB_LOCAL,
                           });
    table->sorted = false;
}

static bool has_room_for(Elf *elf, const GElf_Shdr *symbols)
{
    GElf_Shdr names = {0};
    struct error err;
    gelf_getshdr(elf_getscn(elf, symbols->sh_link), &names);
    uint64_t bytes =
        symbols->sh_size / sizeof(Elf64_Sym) * (sizeof(Elf64_Sym) + sizeof(struct symbol)) + names.sh_size;
    if (own_memory_check(bytes, "a table of symbols", &err))
        return true;
    progress_notice("some functions stay unknown: %s", error_text(&err).text);
    return false;
}

static void add_sections(struct symtab *table, Elf *elf, Elf64_Word type)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != type)
            continue;
        if (!has_room_for(elf, &header))
            continue;
        table->complete |= type == SHT_SYMTAB;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
            symtab_add(table, &symbol, elf_strptr(elf, header.sh_link, symbol.st_name));
    }
}

void symtab_add_exports(struct symtab *table, Elf *elf)
{
    add_sections(table, elf, SHT_DYNSYM);
}

void symtab_add_elf(struct symtab *table, Elf *elf)
{
    add_sections(table, elf, SHT_DYNSYM);
    add_sections(table, elf, SHT_SYMTAB);
}

void symtab_deinit(struct symtab *table)
{
    vec_deinit(&table->list);
    vec_deinit(&table->thread_locals);
}

const struct symbol *symtab_named(const struct symtab *table, const char *name)
{
    const struct symbol *found = NULL;
    uint32_t head = head_of(name);
    vec_each (symbol, &table->list)
        if (symbol->head == head && strcmp(symbol->name, name) == 0 &&
            (!found || (symbol->global && !found->global)))
            found = symbol;
    return found;
}

// Among aliases the best name sorts last: sized, global, and with the fewest underscores in front.
static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->size, b->size) ?: COMPARE(a->global, b->global)
        ?: COMPARE(strspn(b->name, "_"), strspn(a->name, "_")) ?: strcmp(b->name, a->name);
}

const struct symbol *symtab_at(struct symtab *table, uint64_t address)
{
    if (!table->sorted)
        vec_sort(&table->list, compare_symbols);
    table->sorted = true;
    size_t before = vec_count_up_to(&table->list, address, address);
    const struct symbol *symbol = before ? &table->list.items[before - 1] : NULL;
    return symbol && address - symbol->address < symbol->size ? symbol : NULL;
}

char *symbol_demangle(const char *name)
{
    // A version, as in "name@@GLIBC_2.34", is no part of the name.
    char *plain = xstrdup(name);
    plain[strcspn(plain, "@")] = '\0';
    char *demangled = cplus_demangle(plain, DMGL_AUTO | DMGL_ANSI);
    if (!demangled)
        return plain;
    free(plain);
    return demangled;
}
