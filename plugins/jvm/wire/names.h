// Class names as Java source has them: java.lang.String, byte[]. Each function gives a new string.
#pragma once

// From "Ljava/lang/String;" or "[B".
char *name_from_signature(const char *signature);
// From "java.lang.String", "[Ljava.lang.String;" or "[B", as Class.getName() and jcmd have them.
char *name_from_binary(const char *name);
// "A::B" for JRuby's reified class rubyobj.A.B; NULL for any other.
char *name_of_reified(const char *name);
