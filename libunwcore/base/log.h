/* SPDX-License-Identifier: MIT */
/* Messages for the caller's log. */
#pragma once

#include "unwcore.h"

/* `level` is an enum unwcore_log_level. Does nothing if the options have no log. */
__attribute__((format(printf, 3, 4))) void uwc_log(const struct unwcore_store_options *options,
						   uint32_t level, const char *format, ...);
