/* SPDX-License-Identifier: MIT */
/* What the layers above the store may know of a module and of the store, without a lock. */
#pragma once

#include "base/log.h"

/* The store's options, with defaults filled in. They never change. */
const struct unwcore_store_options *uwc_store_options(const unwcore_store *store);
/* Changes whenever a module that was in use gets other files. */
unsigned uwc_store_generation(const unwcore_store *store);

/* The fields of a module that never change. `id.path` is never NULL. */
struct uwc_identity {
	unwcore_store *store;
	uint32_t serial; /* unique in the store, from 1 */
	struct unwcore_module_id id;
};

static inline const struct uwc_identity *uwc_module_identity(const unwcore_module *module)
{
	return (const struct uwc_identity *)module;
}
