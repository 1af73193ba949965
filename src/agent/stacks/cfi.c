#include "agent/stacks/cfi.h"

#include "agent/stacks/cfi_reader.h"
#include "arch/cpu.h"

enum {
    REG_BP = CPU_FRAME_POINTER,
    REG_SP = CPU_STACK_POINTER,
    REG_RETURN = CPU_RETURN_COLUMN
};
enum {
    OP_DEREF = 0x06,
    OP_BREG_BP = 0x70 + REG_BP
};

#define REMEMBERED_ROWS 4

// A frame description entry, with what its common entry adds.
struct entry {
    uint64_t start, size;
    uint64_t code_factor, data_factor;
    uint8_t encoding;
    bool augmented;
    struct reader common, own; // instructions
};

// Offsets are two's complement.
struct row {
    uint64_t cfa_register, cfa_offset, bp_offset, return_offset;
    bool cfa_in_memory, bp_at_bp;
};

struct machine {
    const struct entry *entry;
    uint64_t location;
    struct row row, initial, remembered[REMEMBERED_ROWS];
    unsigned depth;
};

static bool parse_common(struct reader in, struct entry *entry)
{
    in = read_block(&in, read_fixed(&in, 4));
    if (read_fixed(&in, 4) != 0)
        return false;
    uint8_t version = read_byte(&in);
    struct reader letters = in;
    while (read_byte(&in))
        continue;
    entry->code_factor = read_leb(&in, false);
    entry->data_factor = read_leb(&in, true);
    if ((version == 1 ? read_byte(&in) : read_leb(&in, false)) != REG_RETURN)
        return false;
    uint8_t letter = read_byte(&letters);
    entry->encoding = 0;
    entry->augmented = letter == 'z';
    if (letter && !entry->augmented)
        return false;
    struct reader data = read_block(&in, entry->augmented ? read_leb(&in, false) : 0);
    while (letter && (letter = read_byte(&letters))) {
        if (letter == 'R')
            entry->encoding = read_byte(&data);
        else if (letter == 'P')
            read_encoded(&data, read_byte(&data));
        else if (letter == 'L')
            read_byte(&data);
    }
    entry->common = in;
    return !in.failed && !data.failed;
}

// Reads the record at `from` and steps over it. True if it describes `ip`.
static bool parse_entry(struct reader *from, uint64_t ip, struct entry *entry)
{
    struct reader in = read_block(from, read_fixed(from, 4));
    uint64_t here = in.at, back = read_fixed(&in, 4);
    struct reader common = reader_at(in.tables, here - back);
    if (!back || !parse_common(common, entry))
        return false;
    entry->start = read_encoded(&in, entry->encoding);
    entry->size = read_encoded(&in, entry->encoding & ENCODING_FORMAT);
    if (entry->augmented)
        read_block(&in, read_leb(&in, false));
    entry->own = in;
    return !in.failed && ip - entry->start < entry->size;
}

static bool find_by_header(const struct cfi_tables *tables, uint64_t ip, struct entry *entry)
{
    struct reader in = reader_at(tables, tables->header);
    uint8_t version = read_byte(&in), pointer = read_byte(&in), counter = read_byte(&in);
    if (version != 1 || read_byte(&in) != ENCODING_TABLE)
        return false;
    read_encoded(&in, pointer);
    uint64_t low = 0, high = (uint32_t)read_encoded(&in, counter), table = in.at, found = 0;
    while (low < high && !in.failed) {
        uint64_t middle = (low + high) / 2;
        in.at = table + 8 * middle;
        if (tables->header + read_encoded(&in, ENCODING_TABLE) <= ip) {
            found = tables->header + read_encoded(&in, ENCODING_TABLE);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    struct reader record = reader_at(tables, found);
    return !in.failed && parse_entry(&record, ip, entry);
}

static bool find_by_scan(const struct cfi_tables *tables, uint64_t ip, struct entry *entry)
{
    struct reader all = reader_at(tables, tables->frames);
    for (struct reader in = read_block(&all, tables->frames_size); !in.failed && in.at < in.end;)
        if (parse_entry(&in, ip, entry))
            return true;
    return false;
}

static void saved_at(struct machine *machine, uint64_t reg, uint64_t offset)
{
    if (reg == REG_BP) {
        machine->row.bp_offset = offset;
        machine->row.bp_at_bp = false;
    } else if (reg == REG_RETURN) {
        machine->row.return_offset = offset;
    }
}

static void restore(struct machine *machine, uint64_t reg)
{
    saved_at(machine, reg, reg == REG_BP ? machine->initial.bp_offset : machine->initial.return_offset);
}

// Compilers write two expressions, both for a realigned stack: "the word at bp + N" and "at bp".
static void define_by_expression(struct row *row, struct reader *in)
{
    struct reader code = read_block(in, read_leb(in, false));
    bool from_bp = read_byte(&code) == OP_BREG_BP;
    row->cfa_offset = read_leb(&code, true);
    row->cfa_in_memory = true;
    row->cfa_register = from_bp && read_byte(&code) == OP_DEREF && code.at == code.end ? REG_BP : 0;
}

static void saved_by_expression(struct machine *machine, struct reader *in, bool is_address)
{
    uint64_t reg = read_leb(in, false);
    struct reader code = read_block(in, read_leb(in, false));
    saved_at(machine, reg, BP_LOST);
    if (reg == REG_BP && is_address)
        machine->row.bp_at_bp = read_byte(&code) == OP_BREG_BP && !read_byte(&code) && code.at == code.end;
}

// The instructions that say where a register is.
static void run_register(struct machine *machine, struct reader *in, uint8_t op)
{
    uint64_t reg = read_leb(in, false), factor = machine->entry->data_factor;
    if (op == 0x05 || op == 0x11) { // offset_extended, offset_extended_sf
        saved_at(machine, reg, read_leb(in, op == 0x11) * factor);
    } else if (op == 0x06) { // restore_extended
        restore(machine, reg);
    } else if (op == 0x07 || op == 0x08) { // undefined, same_value
        saved_at(machine, reg, op == 0x07 ? BP_LOST : BP_KEPT);
    } else { // register, val_offset, val_offset_sf
        read_leb(in, false);
        saved_at(machine, reg, BP_LOST);
    }
}

static void run_extended(struct machine *machine, struct reader *in, uint8_t op)
{
    struct row *row = &machine->row;
    switch (op) {
    case 0x00: // nop
    case 0x2d: // the return address is signed from here on, or no longer
        break;
    case 0x01: // set_loc
        machine->location = read_encoded(in, machine->entry->encoding);
        break;
    case 0x02 ... 0x04: // advance_loc1, 2 and 4
        machine->location += read_fixed(in, 1U << (op - 2)) * machine->entry->code_factor;
        break;
    case 0x05 ... 0x09:
    case 0x11:
    case 0x14:
    case 0x15:
        run_register(machine, in, op);
        break;
    case 0x0a: // remember_state
        in->failed |= machine->depth == REMEMBERED_ROWS;
        machine->remembered[machine->depth++ % REMEMBERED_ROWS] = *row;
        break;
    case 0x0b: // restore_state
        in->failed |= machine->depth == 0;
        *row = machine->remembered[--machine->depth % REMEMBERED_ROWS];
        break;
    case 0x0c: // def_cfa
    case 0x0d: // def_cfa_register
    case 0x12: // def_cfa_sf
        row->cfa_register = read_leb(in, false);
        row->cfa_in_memory = false;
        if (op != 0x0d)
            row->cfa_offset =
                op == 0x0c ? read_leb(in, false) : read_leb(in, true) * machine->entry->data_factor;
        break;
    case 0x0e: // def_cfa_offset
    case 0x13: // def_cfa_offset_sf
        row->cfa_offset = op == 0x0e ? read_leb(in, false) : read_leb(in, true) * machine->entry->data_factor;
        break;
    case 0x0f: // def_cfa_expression
        define_by_expression(row, in);
        break;
    case 0x10: // expression
    case 0x16: // val_expression
        saved_by_expression(machine, in, op == 0x10);
        break;
    case 0x2e: // GNU_args_size
        read_leb(in, false);
        break;
    default:
        in->failed = true;
    }
}

static bool run(struct machine *machine, struct reader in, uint64_t ip)
{
    while (in.at < in.end && !in.failed && machine->location <= ip) {
        uint8_t op = read_byte(&in), operand = op & 0x3f;
        if (op >> 6 == 1) // advance_loc
            machine->location += operand * machine->entry->code_factor;
        else if (op >> 6 == 2) // offset
            saved_at(machine, operand, read_leb(&in, false) * machine->entry->data_factor);
        else if (op >> 6 == 3) // restore
            restore(machine, operand);
        else
            run_extended(machine, &in, op);
    }
    return !in.failed;
}

static struct cfi_rule reduce(const struct row *row)
{
    struct cfi_rule rule = {.cfa_offset = (int32_t)row->cfa_offset,
                            .bp_offset =
                                CPU_HAS_LINK_REGISTER ? (int32_t)row->bp_offset : (int16_t)row->bp_offset,
                            .return_offset = (int32_t)row->return_offset};
    bool returns = CPU_HAS_LINK_REGISTER ? rule.return_offset <= 0 : rule.return_offset == -8;
    if (!returns || (uint64_t)rule.cfa_offset != row->cfa_offset)
        return rule;
    if ((uint64_t)rule.bp_offset != row->bp_offset || rule.bp_offset > 0)
        rule.bp_offset = BP_LOST;
    if (row->cfa_register == REG_BP && row->cfa_in_memory)
        rule.kind = row->bp_at_bp ? CFA_AT_BP : CFA_UNKNOWN;
    else if (row->cfa_register == REG_BP)
        rule.kind = CFA_BP;
    else if (row->cfa_register == REG_SP && rule.cfa_offset >= -rule.return_offset)
        rule.kind = CFA_SP;
    return rule;
}

// Not every libc describes its return from a signal handler, but all use the same two instructions.
static bool is_sigreturn(const struct cfi_tables *tables, uint64_t address)
{
    struct reader in = reader_at(tables, address);
    for (size_t i = 0; i < sizeof SIGNAL_RETURN_CODE - 1; i++)
        if (read_byte(&in) != (uint8_t)SIGNAL_RETURN_CODE[i])
            return false;
    return !in.failed;
}

struct cfi_rule cfi_rule_at(const struct cfi_tables *tables, uint64_t ip)
{
    if (is_sigreturn(tables, ip + 1))
        return (struct cfi_rule){.kind = CFA_SIGNAL};
    struct entry entry;
    if (!(tables->header ? find_by_header(tables, ip, &entry) : find_by_scan(tables, ip, &entry)))
        return (struct cfi_rule){.kind = CFA_UNKNOWN};
    struct machine machine = {.entry = &entry, .location = entry.start};
    bool ok = run(&machine, entry.common, ip);
    machine.initial = machine.row;
    return ok && run(&machine, entry.own, ip) ? reduce(&machine.row) : (struct cfi_rule){.kind = CFA_UNKNOWN};
}
