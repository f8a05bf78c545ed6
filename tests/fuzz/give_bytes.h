/* SPDX-License-Identifier: MIT */
/* A `find` callback whose context is the struct unwcore_file of every binary. */
#pragma once

#include "unwcore.h"

static inline int give_bytes(void *context, const struct unwcore_module_id *id, uint32_t role,
			     struct unwcore_file *file)
{
	(void)id;
	if (role != UNWCORE_ROLE_BINARY)
		return UNWCORE_E_NOT_FOUND;
	*file = *(const struct unwcore_file *)context;
	return 0;
}
