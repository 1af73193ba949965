// The log in which our agent writes down one walk of the heap. Every number is a varint. Nodes are numbered
// from 1, and 0 is none. The log begins with the number of classes, which are the first nodes.
#pragma once

// A record's first number is its `enum record_kind`, plus its argument shifted by RECORD_KIND_BITS. An edge
// names its target by how far that is behind the newest node.
#define RECORD_KIND_BITS 4

enum record_kind {
    // Argument: its node. Then id, bytes, signature, superclass, loader, the index that JVMTI gives its first
    // field, the number of its own fields, and for each its name if it is a reference, its signature if
    // it is also static, whether it is static, and if it is both, the node that it held before the walk.
    RECORD_CLASS,
    RECORD_OBJECT, // the next node. Argument: its class. Then bytes
    RECORD_THREAD, // argument: a node. Then its id and its name
    // The edges that follow start at the argument, a node. The walk visits each object once.
    RECORD_VISIT,
    RECORD_FIELD,   // argument: JVMTI's index of the field. Then the target
    RECORD_STATIC,  // the same
    RECORD_ELEMENT, // argument: the index. Then the target
    RECORD_OTHER,   // an edge that no field shows. Then the target
    // An instance field of a java.lang.Class, which JVMTI does not report. Argument: its place among that
    // class's fields. Then the class's node and the target's.
    RECORD_CLASS_FIELD,
    // Objects without nodes that were first reached through the visited one. Argument: their class. Then
    // their count and bytes.
    RECORD_BULK,
    RECORD_ROOT,  // argument: `enum edge_kind`. Then node, thread, and frame plus 1 or 0
    RECORD_FRAME, // the next frame, as put_frame() writes it
};

enum walk_outcome {
    OUTCOME_EXACT,
    OUTCOME_COARSE, // it ran out of time or room for tags, and summed the remaining objects in bulk
    OUTCOME_CUT,    // it ended before it had seen every object
};
