/* SPDX-License-Identifier: MIT */
#pragma once

#include "cli/record/saver/cache.h"

/* Saves /proc/kallsyms, if it shows addresses and the cache lacks the kernel's or a module's. */
void save_kernel_symbols(struct saver_cache *cache);
