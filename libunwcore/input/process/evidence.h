/* SPDX-License-Identifier: MIT */
/* What there is to go by when a recording gives a file or the vdso no build-id. */
#pragma once

#include "input/process/dsos.h"

/*
 * A date by which the latest sample had been taken, or 0. Its time counts from a boot, and taking
 * that for the present one can only make the date later.
 */
int64_t uwc_sample_date(const struct uwc_provenance *provenance);

/*
 * Each completes the identity and gets its module. They return 0 or an enum unwcore_error.
 * `live_pid` is as in find/find.h.
 */
int uwc_module_of_unknown_file(struct uwc_dsos *dsos, const struct uwc_dso_key *key,
			       int32_t live_pid, struct unwcore_module_id *id,
			       unwcore_module **module);
int uwc_module_of_unknown_vdso(struct uwc_dsos *dsos, const struct uwc_dso_key *key,
			       struct unwcore_module_id *id, unwcore_module **module);

/*
 * If perf cannot enter a process's mount namespace, it notes the build-id of the host's file of the
 * same name. Returns the inode of the file that the live process has mapped instead, or else 0.
 */
uint64_t uwc_inode_of_mistaken_file(struct uwc_dsos *dsos, const struct uwc_dso_key *key,
				    const struct uwc_recorded_id *noted, int32_t live_pid);
