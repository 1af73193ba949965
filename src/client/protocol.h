// Between the client library and the `meminspect checker PID` that it starts, over a SOCK_SEQPACKET socket on
// the latter's standard input. A request is one of these letters and an absolute path; the answer, once the
// work is done or has failed, is one byte.
#pragma once

enum checker_request {
    CHECKER_DUMP = 'D',
    CHECKER_TRACK = 'T',  // the path is for the last report
    CHECKER_REPORT = 'R', // and count on from zero
    CHECKER_EXIT = 'X',   // write the last report, and end; it has no path
};
