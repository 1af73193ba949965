// C++ objects that do not start their blocks, and blocks that only look like those. There are COUNT of each.
#include "target.h"

#include <memory>
#include <new>

#define COUNT 200

// As MariaDB's my_malloc() has it. The lowest bit of `size` is a flag.
struct Header {
    void *owner;
    size_t size;
    unsigned key;
};

static void *allocate(size_t size)
{
    auto header = static_cast<Header *>(malloc(sizeof(Header) + size));
    *header = {&environ, size | 1, 7};
    return keep(header + 1);
}

struct Table {
    virtual ~Table() = default;
    long rows[20] = {};
};

struct Member {
    virtual ~Member() = default;
    long value = 0;
};

// Some ids equal the size of the member, or of the whole.
struct Holder {
    long id, spare[2];
    Member member;
};

struct Shape {
    virtual ~Shape() = default;
};

struct Plain {
    long x, y;
};

struct Expired {
    long x;
};

static std::shared_ptr<const void> owners[3][COUNT];
static std::weak_ptr<Expired> watchers[COUNT];

int main()
{
    for (long i = 0; i < COUNT; i++) {
        auto table = new (allocate(sizeof(Table))) Table;
        if (i % 4 == 0) // a buffer that starts with what an earlier object left there
            memcpy(allocate(1000), static_cast<void *>(table), sizeof(void *));
        keep(new Holder{i, {}, {}});
        owners[0][i] = std::make_shared<Shape>();
        owners[1][i] = std::make_shared<const Plain>();
        owners[2][i] = std::make_shared<std::pair<int, Plain>>();
        watchers[i] = std::make_shared<Expired>();
    }
    for (ready(); next_command();)
        say("done");
}
