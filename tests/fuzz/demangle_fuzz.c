/* SPDX-License-Identifier: MIT */
/* Demangles one symbol in every way, and takes it for a clone's. */
#include <stdint.h>
#include <stdlib.h>

#include "names/clones.h"
#include "names/demangle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(int length, const char *text)
{
	if (length >= UWC_MAX_DEMANGLED || (length > 0 && text[length]))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char text[UWC_MAX_DEMANGLED];
	char *name = strndup((const char *)data, size);

	if (!name)
		return 0;
	size = strlen(name);

	int length = uwc_demangle(name, size, text);

	check(length, text);
	if ((length && !uwc_may_be_mangled(name)) || uwc_clone_of(name).stem_length > size)
		abort();
	check(uwc_demangle_ada(name, size, text), text);
	check(uwc_demangle_overload(name, size, text), text);
	free(name);
	return 0;
}
