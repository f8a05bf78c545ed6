/* SPDX-License-Identifier: MIT */
/* Keeps a location's names whole in its text, for consumers that format them later. */
#pragma once

#include "replay/location_namer.h"

/* A describer's `describe`. It needs no context. */
void uwc_pack_names(void *context, const struct uwc_frame_location *location,
		    const struct unwcore_name *names, size_t count, struct uwc_text *text);
/*
 * Reads the name at *offset, which starts at 0, and advances that. Returns false after the last
 * name. The strings last as long as the location.
 */
bool uwc_unpack_name(const struct uwc_frame_location *location, size_t *offset,
		     struct unwcore_name *name);
