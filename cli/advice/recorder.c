/* SPDX-License-Identifier: MIT */
/* Reads the recorder's version and command line. */
#include "cli/advice/recorder.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "cli/errors.h"
#include "input/perfdata/constants.h"

/* perf record's short options that take a value, and those whose value can only be attached. */
#define LETTERS_WITH_VALUE "cCDeFGjkmoprtu"
#define LETTERS_WITH_OPTIONAL_VALUE "ISz"

/* Patterns for one option, whose value follows '=' if it is long and the letter if it is short. */
static const struct {
	const char *pattern;
	enum recorder_option option;
} known[] = {
	{ "--call-graph=dwarf*", RECORDER_DWARF },
	{ "--call-graph=lbr*", RECORDER_LBR },
	{ "--user-regs=*", RECORDER_USER_REGS },
	{ "-c*", RECORDER_COUNT },
	{ "--count=*", RECORDER_COUNT },
	{ "-o-", RECORDER_PIPE },
	{ "--output=-", RECORDER_PIPE },
	{ "-z*", RECORDER_COMPRESS },
	{ "--compression-level*", RECORDER_COMPRESS },
	{ "-B", RECORDER_NO_BUILDID },
	{ "--no-buildid", RECORDER_NO_BUILDID },
	{ "--buildid-all", RECORDER_BUILDID_ALL },
	{ "--no-buildid-mmap", RECORDER_NO_BUILDID_MMAP },
	{ "--overwrite", RECORDER_OVERWRITE },
	{ "--switch-output*", RECORDER_SWITCH_OUTPUT },
	{ "--synth=no", RECORDER_NO_SYNTH },
	{ "--synth=task", RECORDER_NO_SYNTH },
};

static bool takes_value(const char *long_option)
{
	static const char *const names[] = {
		"affinity",
		"branch-filter",
		"call-graph",
		"cgroup",
		"clockid",
		"control",
		"count",
		"cpu",
		"delay",
		"event",
		"filter",
		"freq",
		"max-size",
		"mmap-flush",
		"mmap-pages",
		"num-thread-synthesize",
		"off-cpu-thresh",
		"output",
		"pid",
		"proc-map-timeout",
		"realtime",
		"setup-filter",
		"switch-max-files",
		"switch-output-event",
		"synth",
		"tid",
		"uid",
		"vmlinux",
	};

	for (size_t i = 0; i < UWC_COUNT(names); i++)
		if (!strcmp(long_option + 2, names[i]))
			return true;
	return false;
}

static unsigned option_of(const char *name, const char *separator, const char *value)
{
	struct uwc_text text = { 0 };
	unsigned option = 0;

	uwc_text_printf(&text, "%s%s%s", name, separator, value);
	for (size_t i = 0; i < UWC_COUNT(known); i++)
		if (!fnmatch(known[i].pattern, must_string(&text), 0))
			option = known[i].option;
	uwc_text_free(&text);
	return option;
}

static const char *next_word(char **rest)
{
	return *rest ? strsep(rest, " ") : "";
}

/* `letters` are those of a word such as "-gzo", whose last option may take the next word. */
static unsigned short_options(const char *letters, char **rest)
{
	unsigned options = 0;

	for (; *letters; letters++) {
		const char name[] = { '-', *letters, '\0' };

		if (strchr(LETTERS_WITH_VALUE, *letters))
			return options |
			       option_of(name, "", letters[1] ? letters + 1 : next_word(rest));
		options |= option_of(name, "", "");
		if (strchr(LETTERS_WITH_OPTIONAL_VALUE, *letters))
			break;
	}
	return options;
}

/* Only the options between "record" and the profiled command are perf's own. */
static unsigned options_of(const char *command)
{
	char *words = strdup(command), *rest = words;
	unsigned options = 0;
	bool is_in_filter = false; /* whose expression may have spaces */

	must_allocate(words != NULL);
	while (rest && strcmp(next_word(&rest), "record") != 0)
		continue;
	while (rest) {
		const char *word = next_word(&rest);

		if (*word != '-' && is_in_filter)
			continue;
		if (*word != '-' || !strcmp(word, "--"))
			break;
		if (word[1] != '-')
			options |= short_options(word + 1, &rest);
		else if (takes_value(word))
			options |= option_of(word, "=", next_word(&rest));
		else
			options |= option_of(word, "", "");
		is_in_filter = !fnmatch("--filter*", word, 0);
	}
	free(words);
	return options;
}

/* `text` is such as "perf 6.1.187" or "5.4.0-42-generic". Without a number, the result is 0. */
static int compare_version(const char *text, const char *version)
{
	text += strcspn(text, "0123456789");
	return *text ? strverscmp(text, version) : 0;
}

struct recorder recorder_of(const unwcore_reader *reader)
{
	struct unwcore_reader_info info = { .size = sizeof(info) };
	struct unwcore_event first = { .size = sizeof(first) };

	must(unwcore_reader_get_info(reader, &info));
	if (!unwcore_reader_get_event(reader, 0, &first) && first.flags & UNWCORE_EVENT_CORE_DUMP)
		return (struct recorder){ .is_core_dump = true, .is_damaged = *info.problem };

	struct recorder recorder = {
		.is_simpleperf = !fnmatch("simpleperf*", info.recorder, 0),
		.is_unwcore = !fnmatch(UWC_OWN_RECORDER "*", info.recorder, 0),
		.has_command = strstr(info.command, " record"),
		.can_buildid_mmap = compare_version(info.recorder, "5.12") >= 0 &&
				    compare_version(info.kernel_release, "5.12") >= 0,
		.always_saves_binaries = compare_version(info.recorder, "6.19") > 0,
		.has_java_frame_pointers = strstr(info.command, "-XX:+PreserveFramePointer"),
		.is_damaged = *info.problem,
		.has_lost_records = info.lost_records,
	};

	if (recorder.is_unwcore)
		recorder.has_command = true;
	else if (!recorder.is_simpleperf)
		recorder.options = options_of(info.command);
	else if (strstr(info.command, " -g") || strstr(info.command, " --call-graph dwarf"))
		recorder.options = RECORDER_DWARF;
	if (!info.bytes_total)
		recorder.options |= RECORDER_PIPE;
	for (uint32_t i = 0; i < info.event_count; i++) {
		struct unwcore_event event = { .size = sizeof(event) };

		must(unwcore_reader_get_event(reader, i, &event));
		recorder.has_buildid_mmap |= !!(event.flags & UNWCORE_EVENT_BUILDID_MMAP);
		if (event.flags & UNWCORE_EVENT_OVERWRITE)
			recorder.options |= RECORDER_OVERWRITE;
		recorder.samples_each_switch |=
			i > 0 && !fnmatch("context-switches*", event.name, 0);
		/* perf adds a dummy event to carry the mappings. */
		recorder.has_sampling_rate |= !(event.flags & UNWCORE_EVENT_TRACEPOINT) &&
					      fnmatch("dummy*", event.name, 0);
	}
	return recorder;
}
