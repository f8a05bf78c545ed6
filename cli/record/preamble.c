/* SPDX-License-Identifier: MIT */
/* Describes the events and the machine as perf does, so that either tool can read the result. */
#include "cli/record/preamble.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "base/io.h"
#include "base/strings.h"
#include "cli/clock.h"
#include "cli/record/tracepoint.h"
#include "input/perfdata/constants.h"
#include "unwcore.h"

/* So that the command line fits in one record. Later arguments are left out. */
#define MAX_COMMAND_BYTES 60000

/* Readers take the side-band records for the main event's, as they are in perf's recordings. */
static void add_attr(struct uwc_text *out, const struct chosen_events *events, enum event_role role)
{
	struct perf_event_attr attr = events->by_role[role].attr;

	attr.size = UWC_MIN(sizeof(attr), UWC_ATTR_KNOWN_SIZE);
	attr.read_format = 0;
	if (role == EVENT_MAIN)
		attr.mmap = attr.comm = attr.comm_exec = attr.task = attr.build_id = 1;
	uwc_text_add(out, &attr, attr.size);
}

static void add_sized_string(struct uwc_text *out, const char *string)
{
	add_u32(out, (uint32_t)((strlen(string) / UWC_WORD + 1) * UWC_WORD));
	add_padded_string(out, string);
}

static size_t begin_feature(struct uwc_text *out, enum uwc_feature_id id)
{
	size_t start = begin_record(out, UWC_RECORD_FEATURE, 0);

	add_u64(out, id);
	return start;
}

static void add_string_feature(struct uwc_text *out, enum uwc_feature_id id, const char *string)
{
	size_t start = begin_feature(out, id);

	add_sized_string(out, string);
	end_record(out, start);
}

static void add_events(struct uwc_text *out, const struct chosen_events *events)
{
	size_t start;

	for (enum event_role role = EVENT_MAIN; role < events->count; role++) {
		start = begin_record(out, UWC_RECORD_ATTR, 0);
		add_attr(out, events, role);
		add_u64(out, role);
		end_record(out, start);
	}
	start = begin_feature(out, UWC_FEATURE_EVENT_DESC);
	add_u32(out, (uint32_t)events->count - EVENT_MAIN);
	add_u32(out, UWC_MIN(sizeof(struct perf_event_attr), UWC_ATTR_KNOWN_SIZE));
	for (enum event_role role = EVENT_MAIN; role < events->count; role++) {
		add_attr(out, events, role);
		add_u32(out, 1); /* it has one id */
		add_sized_string(out, events->by_role[role].name);
		add_u64(out, role);
	}
	end_record(out, start);
}

/* Such as "GenuineIntel,6,85,4", which tells how precise samples are skewed. Only x86 has it. */
static void add_cpu_id(struct uwc_text *out)
{
	static const char *const keys[] = { "vendor_id\t", "cpu family\t", "model\t",
					    "stepping\t" };
	FILE *info = fopen("/proc/cpuinfo", "re");
	struct uwc_text id = { 0 };
	char line[256];
	size_t found = 0;

	while (info && found < UWC_COUNT(keys) && fgets(line, sizeof(line), info) &&
	       *line != '\n') {
		const char *value = strstr(line, ": ");

		if (value && uwc_starts_with(line, keys[found]))
			uwc_text_printf(&id, "%s%.*s", found++ ? "," : "",
					(int)strcspn(value + 2, "\n"), value + 2);
	}
	if (info)
		fclose(info);
	if (found == UWC_COUNT(keys))
		add_string_feature(out, UWC_FEATURE_CPUID, must_string(&id));
	uwc_text_free(&id);
}

static void add_machine(struct uwc_text *out)
{
	struct utsname names = { 0 };

	uname(&names);
	add_string_feature(out, UWC_FEATURE_HOSTNAME, names.nodename);
	add_string_feature(out, UWC_FEATURE_OSRELEASE, names.release);
	add_string_feature(out, UWC_FEATURE_ARCH, names.machine);
	add_cpu_id(out);

	size_t start = begin_feature(out, UWC_FEATURE_CPU_COUNTS);

	add_u32(out, (uint32_t)sysconf(_SC_NPROCESSORS_CONF));
	add_u32(out, (uint32_t)sysconf(_SC_NPROCESSORS_ONLN));
	end_record(out, start);
}

/* Gives the moment `date` by the wall clock and by the monotonic one. */
static void add_clocks(struct uwc_text *out, int64_t date)
{
	size_t start = begin_feature(out, UWC_FEATURE_CLOCK_DATA);
	int64_t elapsed = read_clock(CLOCK_REALTIME) - date;

	add_u32(out, UWC_CLOCK_DATA_VERSION);
	add_u32(out, CLOCK_MONOTONIC);
	add_u64(out, (uint64_t)date);
	add_u64(out, (uint64_t)(monotonic_nanoseconds() - elapsed));
	end_record(out, start);
}

/* The program's words always come after a "--", so that readers can tell where they begin. */
static void add_command_line(struct uwc_text *out, const struct options *options)
{
	struct uwc_text words = { 0 };
	uint32_t count = 1;

	add_sized_string(&words, "unwcore");
	for (char **word = options->words; *word; word++, count++) {
		if (words.size + strlen(*word) > MAX_COMMAND_BYTES)
			break;
		if (*word == options->operands[0] && strcmp(word[-1], "--") != 0) {
			add_sized_string(&words, "--");
			count++;
		}
		add_sized_string(&words, *word);
	}

	size_t start = begin_feature(out, UWC_FEATURE_CMDLINE);

	add_u32(out, count);
	uwc_text_append(out, &words);
	end_record(out, start);
	uwc_text_free(&words);
}

void add_preamble(struct uwc_text *out, const struct chosen_events *events,
		  const struct options *options, int64_t date)
{
	char version[64];

	snprintf(version, sizeof(version), UWC_OWN_RECORDER "%s", unwcore_version());
	add_u64(out, UWC_PERF_MAGIC);
	add_u64(out, UWC_PIPE_HEADER_SIZE);
	add_events(out, events);
	add_machine(out);
	add_clocks(out, date);
	add_string_feature(out, UWC_FEATURE_VERSION, version);
	add_command_line(out, options);
	if (events->by_role[EVENT_MAIN].attr.type == PERF_TYPE_TRACEPOINT)
		add_tracing_data(out, events->by_role[EVENT_MAIN].spec.name);
}
