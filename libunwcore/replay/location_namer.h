/* SPDX-License-Identifier: MIT */
/* Names new locations in batches, and has a describer turn their names into text. */
#pragma once

#include "base/text.h"
#include "names/names.h"
#include "replay/location.h"

/* How the consumer of the samples wants its locations named. The callbacks may be NULL. */
struct uwc_describer {
	bool marks_guesses; /* see UWC_LOCATION_GUESS */
	bool has_symbols;
	uint32_t naming; /* enum unwcore_naming_flags */
	/*
	 * Appends a location's text. `names` are innermost first, and there is at least one, whose
	 * `symbol` may be NULL. They may have UWC_NAME_ARTIFICIAL. Several threads may call it at
	 * once.
	 */
	void (*describe)(void *context, const struct uwc_frame_location *location,
			 const struct unwcore_name *names, size_t count, struct uwc_text *text);
	/*
	 * May shorten, in place, the texts of several locations, which lie one after the other. It
	 * runs inside the monitor, so it can use a shared table. Returns 0 or an error.
	 */
	int (*condense)(void *context, struct uwc_frame_location *const *locations, size_t count,
			struct uwc_text *texts);
	void *context;
	/*
	 * Sees a location's names before `describe`, on any thread. It may move some to the front,
	 * and returns how many of those to keep, at least one.
	 */
	size_t (*sift)(const void *sift_context, struct uwc_frame_location *location,
		       struct unwcore_name *names, size_t count);
	const void *sift_context;
};

/* One thread's buffers. Starts zeroed. */
struct uwc_location_namer {
	UWC_ARRAY(struct unwcore_frame) frames;
	UWC_ARRAY(struct unwcore_name) sifted;
	struct uwc_text texts;
};

/*
 * Leaves the locations' texts in namer->texts, one after the other, and sets each `text_size` and
 * lifetime. `time` is for JIT code, as in struct unwcore_naming_options.
 */
int uwc_name_locations(struct uwc_location_namer *namer, const struct uwc_describer *describer,
		       struct uwc_frame_location *const *locations, size_t count, uint64_t time);
void uwc_location_namer_free(struct uwc_location_namer *namer);
