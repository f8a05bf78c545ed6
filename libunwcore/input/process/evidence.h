/* SPDX-License-Identifier: MIT */
/* What there is to go by when a recording gives a file or the vdso no build-id. */
#pragma once

#include "input/process/dsos.h"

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
 * Whether the file that a live process has mapped is another build than perf's table says. perf
 * notes the host's file of that name if it cannot enter the process's mount namespace.
 */
bool uwc_live_file_has_other_id(struct uwc_dsos *dsos, const struct uwc_dso_key *key,
				int32_t live_pid);
