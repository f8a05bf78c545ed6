/* SPDX-License-Identifier: MIT */
/* An event as the user names it. */
#pragma once

#include "cli/record/system.h"

#define MAX_EVENT_NAME 200

struct event_spec {
	char name[MAX_EVENT_NAME + 1]; /* without the modifiers */
	uint32_t type;
	uint64_t config[3];
	bool wants_user, wants_kernel; /* with neither, all that is permitted */
	int precise_ip;		       /* or -1, for the best that opens */
};

/* Takes NAME, rHEX, PMU/TERMS/ or a tracepoint, with any modifiers. Exits on anything else. */
struct event_spec parse_event(const char *text);
