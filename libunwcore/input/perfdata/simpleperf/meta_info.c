/* SPDX-License-Identifier: MIT */
/* Picks what reading needs out of simpleperf's keys and values. */
#include "input/perfdata/simpleperf/meta_info.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"

/* Far more than a CPU can count at once. Each event is sought in the whole list. */
#define MAX_LISTED_EVENTS 1024

/* Takes a line such as "cpu-cycles,0,0", with the event's type and config. */
static int name_event(struct uwc_header *header, struct uwc_perf_event *event, const char *line,
		      size_t length)
{
	const char *config = memrchr(line, ',', length);
	const char *type = config ? memrchr(line, ',', config - line) : NULL;

	if (!type || strtoull(type + 1, NULL, 10) != event->type ||
	    strtoull(config + 1, NULL, 10) != event->config)
		return 0;

	bool user = !uwc_perf_event_flag(event, UWC_FLAG_EXCLUDE_USER);
	bool kernel = !uwc_perf_event_flag(event, UWC_FLAG_EXCLUDE_KERNEL);
	char name[256];

	snprintf(name, sizeof(name), "%.*s%s", (int)(type - line), line,
		 user == kernel ? ""
		 : user		? ":u"
				: ":k");
	return uwc_header_set_text(header, (const uint8_t *)name, sizeof(name), &event->name);
}

static int name_events(struct uwc_header *header, const char *lines)
{
	size_t count = UWC_MIN(header->metadata.event_count, MAX_LISTED_EVENTS);
	int error = 0;

	for (size_t number = 0; *lines && number < MAX_LISTED_EVENTS && !error; number++) {
		size_t length = strcspn(lines, "\n");

		for (size_t i = 0; i < count && !error; i++)
			error = name_event(header, header->events[i], lines, UWC_MIN(length, 512));
		lines += length + !!lines[length];
	}
	return error;
}

static const char *take_terminated(struct uwc_cursor *body)
{
	return (const char *)uwc_take(body, strnlen((const char *)body->at, body->left) + 1);
}

/* Keys and values, each with a terminator. */
int uwc_simpleperf_decode_meta_info(struct uwc_header *header, struct uwc_cursor body)
{
	struct uwc_recorder *recorder = &header->metadata.recorder;
	bool has_wall_times = false;
	int error = 0;

	while (!error) {
		const char *key = take_terminated(&body);
		const char *value = take_terminated(&body);

		if (body.failed)
			break;
		if (strcmp(key, "simpleperf_version") == 0)
			error = uwc_header_name_recorder(header, "simpleperf", value,
							 strlen(value));
		else if (strcmp(key, "event_type_info") == 0)
			error = name_events(header, value);
		else if (strcmp(key, "timestamp") == 0)
			recorder->end_seconds = strtoull(value, NULL, 10);
		else if (strcmp(key, "clockid") == 0)
			has_wall_times = strcmp(value, "realtime") == 0;
	}
	if (has_wall_times)
		recorder->end_seconds = 0;
	return error;
}
