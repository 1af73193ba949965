// Class names as Java source has them: java.lang.String, byte[]. A `char *` is a new string.
#pragma once

#include <stdbool.h>

// From "Ljava/lang/String;" or "[B".
char *name_from_signature(const char *signature);
// From "java.lang.String", "[Ljava.lang.String;" or "[B", as Class.getName() and jcmd have them.
char *name_from_binary(const char *name);
// "A::B" for JRuby's reified class rubyobj.A.B; NULL for any other.
char *name_of_reified(const char *name);

// Each of these judges a class by its name.
// It is the JDK's or JRuby's.
bool name_is_platform(const char *name);
// It is the platform's, or a well-known library's.
bool name_is_library(const char *name);
// Its fields only say how it stores things, as those of a collection, a string or a reference do.
bool name_is_container(const char *name);
// It is a collection's table or entry.
bool name_is_inside(const char *name);
// It is a class loader that the VM or a launcher makes once, for the program itself.
bool name_is_permanent_loader(const char *name);
