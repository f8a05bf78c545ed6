/* SPDX-License-Identifier: MIT */
/* What the store keeps for a JIT module, beyond what it does for any. */
#pragma once

#include "store/store.h"

struct uwc_jit_module {
	unwcore_module module;
	/* For inherited code, which has no files itself. They never change. */
	struct uwc_jit_fork {
		unwcore_module *own;
		unwcore_module *parent;
		uint64_t time;
	} fork;
	atomic_uint_fast64_t latest_sample_time;
	atomic_bool has_other_clock;
};

/* The module must be of UNWCORE_MODULE_JIT. */
static inline struct uwc_jit_module *uwc_jit_module(const unwcore_module *module)
{
	return (struct uwc_jit_module *)module;
}
