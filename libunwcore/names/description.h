/* SPDX-License-Identifier: MIT */
/* What a binary's files say of a vaddr, whatever the frame and the module's path. */
#pragma once

#include "binary/binary.h"
#include "names/source.h"

struct uwc_description {
	/*
	 * Raw, perhaps with a version after an '@'; NULL if no symbol applies. Its demangled form
	 * is cached by this pointer, so it must last as long as the binary's parts.
	 */
	const char *symbol;
	/* What uwc_demangle_symbol() makes of it, if that is known already; or else NULL. */
	const char *demangled;
	uint64_t start;	  /* of the function; 0 if not known. It may be known without a name. */
	bool is_stub;	  /* a PLT stub, and `symbol` is its target */
	uint32_t unnamed; /* enum unwcore_unnamed */
	/* Its first frame names the function only if there is no symbol. */
	struct uwc_source_frames source;
};

/*
 * `vaddr` has no mode bits, and `flags` are enum unwcore_naming_flags. A description that is made
 * with INLINE and LINES, and without MANGLED, serves for queries with any flags.
 */
struct uwc_description uwc_describe(struct uwc_binary *binary, uint64_t vaddr, uint32_t flags);
/*
 * Writes a description's symbol into `text` (UWC_MAX_DEMANGLED bytes) as it is shown: without its
 * version, and demangled if it can be. False if out of memory; it is then raw.
 */
bool uwc_demangle_symbol(const char *symbol, char *text);
/* The bits of a code pointer that are no part of its address. */
uint8_t uwc_mode_mask(struct uwc_binary *binary);
