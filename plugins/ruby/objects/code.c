#include "ruby/objects/code.h"

#include "ruby/objects/members.h"

enum {
    BODY_PATH = 64,
    BODY_BASE_LABEL = 72,
    BODY_LABEL = 80,
    LINES_BEFORE_LOCALS = 32, // `insns_info`, whose fields follow
    LINES_ENTRIES = 0,
    LINES_COUNT = 16,
    LINES_INDEX = 24,
};

// The index has a bit for each position at which an entry begins, and counts of the bits so far. The first
// positions have only their counts.
enum {
    DIRECT_POSITIONS = 54,
    DIRECT_PER_WORD = 9,
    DIRECT_COUNT_BITS = 7,
    BLOCK_POSITIONS = 512,
    BLOCK_BYTES = 80,
    BLOCK_WORD_COUNTS = 8,
    BLOCK_COUNT_BITS = 9,
    BLOCK_BITS = 16,
};

static uint64_t body_of(struct ruby_reader *reader, uint64_t code)
{
    return ruby_is_imemo(ruby_word(reader, code), IMEMO_CODE) ? ruby_word(reader, code + CODE_BODY) : 0;
}

// Code has its path, or an Array of that and its real path.
uint64_t ruby_code_path(struct ruby_reader *reader, uint64_t code)
{
    uint64_t path = ruby_word(reader, body_of(reader, code) + BODY_PATH);
    return ruby_array_item(reader, path, 0) ?: path;
}

uint64_t ruby_code_label(struct ruby_reader *reader, uint64_t code)
{
    return ruby_word(reader, body_of(reader, code) + BODY_LABEL);
}

uint64_t ruby_code_base_label(struct ruby_reader *reader, uint64_t code)
{
    return ruby_word(reader, body_of(reader, code) + BODY_BASE_LABEL);
}

static uint64_t packed_count(uint64_t word, uint64_t index, unsigned bits)
{
    return word >> index * bits & ((1U << bits) - 1);
}

static uint64_t count_entries_up_to(struct ruby_reader *reader, uint64_t index, uint64_t position)
{
    if (position < DIRECT_POSITIONS)
        return packed_count(ruby_word(reader, index + position / DIRECT_PER_WORD * WORD),
                            position % DIRECT_PER_WORD, DIRECT_COUNT_BITS);
    position -= DIRECT_POSITIONS;
    uint64_t block =
        index + WORD * DIRECT_POSITIONS / DIRECT_PER_WORD + position / BLOCK_POSITIONS * BLOCK_BYTES;
    uint64_t word = position % BLOCK_POSITIONS / 64,
             bits = ruby_word(reader, block + BLOCK_BITS + word * WORD);
    return space_number(&reader->space, block, 4) +
           (word ? packed_count(ruby_word(reader, block + BLOCK_WORD_COUNTS), word - 1, BLOCK_COUNT_BITS)
                 : 0) +
           (uint64_t)__builtin_popcountll(bits << (63 - position % 64));
}

bool ruby_code_line(struct ruby_reader *reader, uint64_t code, uint64_t pc, uint32_t *line)
{
    uint64_t body = body_of(reader, code), words = space_number(&reader->space, body + BODY_WORDS, 4);
    uint64_t position = (pc - ruby_word(reader, body + BODY_INSTRUCTIONS)) / WORD;
    if (!pc || !words || position > words)
        return false;
    uint64_t lines = body + reader->layout->body_locals - LINES_BEFORE_LOCALS;
    uint64_t count = space_number(&reader->space, lines + LINES_COUNT, 4);
    uint64_t entry = count <= 1 ? count
                                : count_entries_up_to(reader, ruby_word(reader, lines + LINES_INDEX),
                                                      position - !!position);
    uint64_t at =
        ruby_word(reader, lines + LINES_ENTRIES) + (entry - 1) * (reader->layout->version <= 30 ? 8 : 12);
    int32_t number = entry && entry <= count ? (int32_t)space_number(&reader->space, at, 4) : 0;
    *line = (uint32_t)MAX(number, 0); // an eval may count from any number
    return true;
}

struct range ruby_context_frames(struct ruby_reader *reader, uint64_t context)
{
    uint64_t start = ruby_word(reader, context + CONTEXT_STACK),
             innermost = ruby_word(reader, context + CONTEXT_FRAME);
    uint64_t end = start + WORD * MIN(ruby_word(reader, context + CONTEXT_STACK_WORDS), STACK_WORDS_MAX);
    return innermost < start || innermost > end ? (struct range){0} : (struct range){innermost, end};
}
