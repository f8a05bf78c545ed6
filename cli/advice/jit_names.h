/* SPDX-License-Identifier: MIT */
/* Says why JIT code lacks its names, or may have the wrong ones, and what would help. */
#pragma once

#include "cli/advice/causes.h"
#include "replay/locations.h"

struct jit_notes {
	UWC_ARRAY(struct jit_note) all;
	bool has_missing_file;
	size_t examined; /* of the run's JIT locations */
};

/* Call it after each recording, while its store is open, and before causes_end_recording(). */
void jit_notes_add_recording(struct jit_notes *notes, const struct uwc_locations *locations,
			     struct causes *causes);
/* Appends indented lines. Call it before warnings_take(), which then leaves out what is said. */
void jit_notes_say(const struct jit_notes *notes, bool is_live, struct uwc_text *text);
void jit_notes_free(struct jit_notes *notes);
