/* SPDX-License-Identifier: MIT */
/*
 * The rule cache on disk, for a locked module. Without a cache_dir these calls do nothing. Their
 * only error is UNWCORE_E_NO_MEMORY: no trouble with the disk is an error of unwinding.
 */
#pragma once

#include "tables/table.h"

/* Replaces a table just opened from a file by its compiled form, which is written if need be. */
void uwc_cache_exchange(struct uwc_binary *binary, struct uwc_table **table);
/* Stands in for a table whose file is gone. *table is NULL if the cache has none either. */
int uwc_cache_recall(struct uwc_binary *binary, enum uwc_table_kind kind, struct uwc_table **table);
/* Fills the segments, the entry point and the architecture of a binary that has no file. */
int uwc_cache_recall_layout(struct uwc_binary *binary);
