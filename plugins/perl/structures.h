// What is the same in every Perl that we know. scripts/runtime-layout checks each against Perl's headers.
#pragma once

// A value is a head in an arena, a body that depends on its kind, and perhaps a buffer from malloc.
enum perl_kind {
    KIND_INTEGER = 1,
    KIND_STRING = 3,
    KIND_MAGICAL = 7, // from here on a body starts with a package and a list of magic
    KIND_REGEXP,
    KIND_GLOB,
    KIND_LVALUE,
    KIND_ARRAY,
    KIND_HASH,
    KIND_CODE,
    KIND_FORMAT,
    KIND_IO,
    KIND_OBJECT, // of a `class`, from 5.38
    PERL_KINDS
};

// In an interpreter, where a build has them in one structure.
enum {
    INTERPRETER_SAVED = 40,
    INTERPRETER_SAVED_COUNT = 48,
    INTERPRETER_TEMPORARIES = 72,
    INTERPRETER_LAST_TEMPORARY = 80,
    MAIN_PACKAGE_BEFORE_STACK = 32,
    STATEMENT_BEFORE_STACK = 16,
    ARENAS_AFTER_STACK = 32,
};

enum {
    HEAD_BYTES = 24,
    HEAD_FLAGS = 12,
    BODY_PACKAGE = 0,
    BODY_MAGIC = 8,
    STRING_LENGTH = 16,
    STRING_CAPACITY = 24,
    SCALAR_INTEGER = 32,
    SCALAR_NUMBER = 40,
    ARRAY_LAST = 16,
    ARRAY_LIMIT = 24,
    ARRAY_BLOCK = 32,
    HASH_KEYS = 16,
    HASH_LAST_BUCKET = 24,
    HASH_BYTES = 32,
    EXTENSION_NAME = 0, // a hash has one with FLAG_EXTENDED
    EXTENSION_WEAK_REFERRERS = 8,
    EXTENSION_NAME_COUNT = 28,
    EXTENSION_METHOD_ORDER = 32,
    ORDER_ALL = 0,
    ORDER_CURRENT = 8,
    ORDER_NEXT_METHODS = 16,
    ORDER_ANCESTORS = 40,
    ORDER_SUPER = 48,
    ENTRY_BYTES = 24,
    KEY_HASH = 0,
    KEY_LENGTH = 4,
    KEY_TEXT = 8,
    GLOB_FLAGS = 16,
    GLOB_NAME = 32,
    GLOB_PACKAGE = 40,
    SLOTS_SCALAR = 0,
    SLOTS_IO = 8,
    SLOTS_CODE = 16,
    SLOTS_USERS = 28,
    SLOTS_HASH = 32,
    SLOTS_ARRAY = 40,
    SLOTS_FORMAT = 48,
    SLOTS_OWNER = 56,
    SLOTS_FILE = 72,
    SLOTS_BYTES = 80,
    CODE_PACKAGE = 32,
    CODE_CONSTANT = 40,
    CODE_NAME = 56,
    CODE_FILE = 64,
    CODE_PADS = 72,
    CODE_OUTSIDE = 80,
    CODE_FLAGS = 92,
    CODE_DEPTH = 96,
    PADS_LAST = 0,
    PADS_TABLE = 8, // the names, and then a pad for each depth of recursion
    PADS_BYTES = 24,
    NAMES_LAST = 0,
    NAMES_TABLE = 8,
    LEXICAL_TEXT = 0,
    LEXICAL_OUR_PACKAGE = 8,
    MAGIC_NEXT = 0,
    MAGIC_TYPE = 18,
    MAGIC_FLAGS = 19,
    MAGIC_LENGTH = 24,
    MAGIC_OBJECT = 32,
    MAGIC_POINTER = 40,
    MAGIC_BYTES = 48,
    REGEXP_MOTHER = 40,
    REGEXP_GROUP_NAMES = 48,
    SUBSTRINGS_FIRST = 24, // each is followed by its form in UTF-8
    SUBSTRINGS_SECOND = 64,
    OBJECT_LAST = 16,
    OBJECT_FIELDS = 32,
};

// By kind. That of a pattern depends on the version.
#define BODY_BYTES                                                                \
    {                                                                             \
        0, 0, 0, 16, 40, 24, 32, 48, 0, 48, 80, 40, HASH_BYTES, 104, 104, 136, 40 \
    }

// In a head. Some bits mean one thing for a scalar, and another for an array or a hash.
#define FLAG_KIND 0xff
#define FLAG_INTEGER 0x1000
#define FLAG_NUMBER 0x2000
#define FLAG_STRING 0x4000
#define FLAG_REFERENCE 0x800
#define FLAG_HAS_SLOTS 0x8000
#define FLAG_BLESSED 0x100000
#define FLAG_FAKE 0x1000000
#define FLAG_CHOPPED 0x2000000
#define FLAG_EXTENDED 0x2000000
#define FLAG_COPY_ON_WRITE 0x10000000
#define FLAG_UTF8 0x20000000
#define FLAG_OWNS_ELEMENTS 0x40000000
#define FLAG_STATIC_TEXT 0x40000000
#define FLAG_WEAK 0x80000000
#define FLAG_UNSIGNED 0x80000000

enum {
    CODE_IS_CONSTANT = 0x4,
    CODE_IS_NATIVE = 0x8,
    CODE_WEAK_OUTSIDE = 0x10,
    CODE_IS_CLOSURE = 0x40,
    CODE_IS_ANONYMOUS = 0x80,
    CODE_IS_FILE = 0x100, // or an eval, or a BEGIN block
    CODE_OWNS_GLOB = 0x400,
    CODE_HAS_NO_GLOB = 0x8000,
    IMPORTED_SCALAR = 0x10,
    IMPORTED_ARRAY = 0x20,
    IMPORTED_HASH = 0x40,
    IMPORTED_CODE = 0x80,
    LEXICAL_IS_CAPTURED = 1,
    LEXICAL_IS_STATE = 2,
    KEY_IS_UTF8 = 1,         // in the byte after its text's terminator
    KEY_IS_UNSHARED = 4 | 8, // the first from 5.36, and the second until then
    MAGIC_OWNS_OBJECT = 2,
    MAGIC_POINTS_AT_VALUE = -2, // as its length
    MAGIC_WEAK_REFERRERS = '<',
};
