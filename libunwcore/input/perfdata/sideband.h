/* SPDX-License-Identifier: MIT */
/* The records that describe tasks and their code, applied to the model of the machine. */
#pragma once

#include "input/perfdata/queue.h"
#include "input/perfdata/simpleperf/symbols.h"
#include "input/process/tasks.h"

/* Each returns 0 or an enum unwcore_error; UNWCORE_E_DAMAGED for a record that is too short. */
int uwc_sideband_apply(struct uwc_tasks *tasks, const struct uwc_simpleperf_symbols *symbols,
		       const struct uwc_timed_record *timed);
/* Takes a run of BUILD_ID records, which is also what the feature holds. */
int uwc_sideband_build_ids(struct uwc_tasks *tasks, struct uwc_cursor records);
