/* SPDX-License-Identifier: MIT */
/* What the code says of a frame's caller: could another one have put the frame in that place? */
#pragma once

#include "code/code.h"

enum uwc_other_callers {
	UWC_OTHER_CALLERS_UNKNOWN, /* as after an indirect call, or in code that cannot be read */
	UWC_OTHER_CALLERS_NONE,
	UWC_OTHER_CALLERS_FOUND
};

/*
 * For frames[0], whose callers are the other `count` - 1 frames, at least one. With `is_complete`,
 * the last is the thread's main function. Another call in the caller's own function leaves the
 * answer unknown.
 */
enum uwc_other_callers uwc_find_other_callers(struct uwc_code *code,
					      const struct unwcore_frame *frames, size_t count,
					      bool is_complete);
/* Whether that question takes next to no time for a caller in this module, which may be NULL. */
bool uwc_other_callers_are_cheap(struct uwc_code *code, unwcore_module *module);
