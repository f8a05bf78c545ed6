/* SPDX-License-Identifier: MIT */
/* Switches to short dumps when a ring is nearly full, and retries whole ones with a back-off. */
#include "cli/record/overload.h"

#define SHORTEST_NANOSECONDS INT64_C(250000000)
#define LONGEST_NANOSECONDS INT64_C(8000000000)
/* If whole dumps have lasted this long, the next overload is a new one. */
#define RECOVERY_NANOSECONDS INT64_C(2000000000)

static bool is_short_of_room(struct rings *rings, enum event_role role)
{
	bool is_short = false;

	for (size_t i = 0; i < rings->all.count; i++) {
		struct ring *ring = &rings->all.items[i];

		if (ring->role != role)
			continue;
		is_short |= ring->has_overflowed || ring_used_bytes(ring) > ring->size / 8 * 5;
		ring->has_overflowed = false;
	}
	return is_short;
}

void overload_check(struct overload *overload, enum event_role role, struct rings *rings,
		    const struct recorded_tasks *tasks, int64_t now)
{
	int64_t elapsed = now - overload->changed_at;
	bool wants_short = is_short_of_room(rings, role) ||
			   (overload->takes_short_dumps && elapsed < overload->duration);

	if (wants_short == overload->takes_short_dumps) {
		/* A task that was being forked during the change may have missed it. */
		if (overload->changed_at && !overload->is_settled)
			tasks_choose_dumps(tasks, role, wants_short);
		overload->is_settled = true;
		return;
	}
	if (wants_short)
		overload->duration = overload->changed_at && elapsed < RECOVERY_NANOSECONDS
					     ? UWC_MIN(2 * overload->duration, LONGEST_NANOSECONDS)
					     : SHORTEST_NANOSECONDS;
	overload->takes_short_dumps = wants_short;
	overload->is_settled = false;
	overload->changed_at = now;
	tasks_choose_dumps(tasks, role, wants_short);
}
