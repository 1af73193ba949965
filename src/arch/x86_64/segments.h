#pragma once

#define USER_CS_64 0x33 // the code segment of a thread that runs 64-bit code
