/* SPDX-License-Identifier: MIT */
/* One table of the options gives both their parser and their help. */
#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/output.h"
#include "cli/shell_word.h"

#define MAX_JOBS 1024
/* Reading, history and writing are serial, and each thread has caches of its own. */
#define MAX_DEFAULT_JOBS 4
/* Below this, filling a second set of caches costs more than the work that it would share. */
#define SMALL_RECORDING_BYTES (1 << 20)
#define HELP_COLUMN 26

/* getopt_long() returns a short option's letter, or else this plus the option's index. */
#define KEY_LONG 256
#define KEY_OPERAND 1

enum option_type {
	TAKES_NOTHING, /* sets a bool */
	TAKES_STRING,
	TAKES_STRINGS, /* adds to a string_list */
	TAKES_NUMBERS, /* adds to a range_list */
	TAKES_OPERAND,
	TAKES_PATTERN,
	TAKES_TIMES,
	TAKES_JOBS,
	TAKES_SKEW,
	TAKES_WEIGHT
};

#define INTO(field, type) offsetof(struct options, field), TAKES_##type

static const struct known_option {
	unsigned groups; /* 0 for every subcommand */
	char letter;
	const char *name;
	const char *argument;
	size_t offset; /* of its field in struct options */
	enum option_type type;
	const char *help;
} known[] = {
	{ OPTIONS_RECORD, 'p', "pid", "LIST", INTO(recorded_pids, STRINGS),
	  "record these running processes" },
	{ OPTIONS_RECORD, 'e', "event", "EVENT", INTO(event, STRING),
	  "what to sample (default: cycles, or else cpu-clock)" },
	{ OPTIONS_RECORD, 'F', "freq", "HZ", INTO(frequency, STRING),
	  "samples a second for each busy thread (default 999)" },
	{ OPTIONS_RECORD, 0, "wall", NULL, INTO(wall, NOTHING), "record waiting time too" },
	{ OPTIONS_RECORD, 0, "keep-dumps", NULL, INTO(keep_dumps, NOTHING),
	  "perf: keep registers and stacks, compressed" },
	{ OPTIONS_REPLAY, 0, "format", "FORMAT", INTO(format, STRING),
	  "script, folded, jsonl, pprof, firefox, flamegraph or perf" },
	{ OPTIONS_REPLAY, 0, "annotate", NULL, INTO(annotate, NOTHING),
	  "folded: mark kinds of frames and incomplete chains" },
	{ OPTIONS_REPLAY, 0, "no-fields", NULL, INTO(no_fields, NOTHING),
	  "leave out tracepoint fields and data addresses" },
	{ OPTIONS_REPLAY, 0, "keep-methods", NULL, INTO(keep_methods, NOTHING),
	  "perf: keep methods and ends, for a later replay" },
	{ OPTIONS_REPLAY | OPTIONS_DIFF, 0, "title", "TEXT", INTO(title, STRING),
	  "flamegraph: the heading" },
	{ OPTIONS_REPLAY | OPTIONS_DIFF, 0, "inverted", NULL, INTO(inverted, NOTHING),
	  "flamegraph: leaves first, with their callers below" },
	{ OPTIONS_REPORT, 0, "by", "WHAT", INTO(by, STRING),
	  "function (default), module, thread, file or line" },
	{ OPTIONS_REPORT, 0, "callers", "NAME", INTO(callers, STRING), "who calls this function" },
	{ OPTIONS_REPORT, 0, "callees", "NAME", INTO(callees, STRING), "what this function calls" },
	{ OPTIONS_REPORT, 0, "depth", "N", INTO(depth, STRING),
	  "levels of callers or callees (default 1)" },
	{ OPTIONS_REPORT, 0, "source", "NAME", INTO(source, STRING),
	  "list this function's hot lines with their text" },
	{ OPTIONS_REPORT, 0, "source-dir", "DIR", INTO(source_dirs, STRINGS),
	  "look for source files in DIR too" },
	{ OPTIONS_REPORT, 0, "sort", "COLUMN", INTO(sort, STRING), "self or total" },
	{ OPTIONS_REPORT | OPTIONS_DIFF, 0, "top", "N", INTO(top, STRING),
	  "show N rows, or with 0 all" },
	{ OPTIONS_REPORT | OPTIONS_DIFF, 0, "json", NULL, INTO(json, NOTHING),
	  "write JSON, not a table" },
	{ OPTIONS_DIFF, 0, "fail-above", "PERCENT", INTO(fail_above, STRING),
	  "exit with 4 if slowdowns add more to the whole" },
	{ OPTIONS_STATS, 0, "format", "FORMAT", INTO(format, STRING), "text (default) or json" },
	{ OPTIONS_STATS, 0, "json", NULL, INTO(json, NOTHING), "the same as --format json" },
	{ OPTIONS_EXPLAIN, 0, "sample", "N", INTO(sample, STRING),
	  "the sample's number in time order, from 0" },
	{ OPTIONS_VERIFY, 0, "examples", "N", INTO(examples, STRING),
	  "show N samples of each kind of difference (default 2)" },
	{ OPTIONS_CACHE_SIZE, 0, "max-size", "SIZE", INTO(max_size, STRING),
	  "the cap that add and prune keep to (default 1G)" },
	{ OPTIONS_CACHE_SIZE, 0, "names", NULL, INTO(names, NOTHING),
	  "add: store names, inline frames and lines too" },
	{ OPTIONS_PROFILE, 0, "weight", "WHAT", INTO(weight, WEIGHT),
	  "add up: period (default), samples, off-cpu or wall" },
	{ OPTIONS_PROFILE, 0, "mark-guesses", NULL, INTO(mark_guesses, NOTHING),
	  "show guessed frames, and where frames may be missing" },
	{ OPTIONS_PROFILE, 0, "per-thread", NULL, INTO(per_thread, NOTHING),
	  "do not add up threads that have one name" },
	{ OPTIONS_FILTER | OPTIONS_EXPLAIN | OPTIONS_PACK, 'i', "input", "FILE",
	  INTO(operands, OPERAND), "a recording, as if it were an operand" },
	{ OPTIONS_RUN, 'o', "output", "FILE", INTO(output, STRING), "write the result to FILE" },
	{ OPTIONS_PACK, 'o', "output", "DIR", INTO(output, STRING), "the folder to make" },
	{ OPTIONS_RUN | OPTIONS_PACK, 'j', "jobs", "N", INTO(jobs, JOBS),
	  "use N threads; the output is the same for every N" },
	{ OPTIONS_NAMES, 0, "no-symbols", NULL, INTO(no_symbols, NOTHING),
	  "give modules and addresses only" },
	{ OPTIONS_NAMES, 0, "no-inline", NULL, INTO(no_inline, NOTHING),
	  "leave out inlined functions" },
	{ OPTIONS_NAMES, 0, "no-demangle", NULL, INTO(no_demangle, NOTHING),
	  "keep the raw names of symbols" },
	{ OPTIONS_NAMES, 0, "lines", NULL, INTO(lines, NOTHING), "add source files and lines" },
	{ OPTIONS_SKEW, 0, "skew", "CASE", INTO(skew, SKEW),
	  "registers of precise samples: auto, none, after, late" },
	{ OPTIONS_CHAINS, 0, "strict", NULL, INTO(strict, NOTHING),
	  "end each chain before its first guess or gap" },
	{ OPTIONS_CHAINS, 0, "no-stitch", NULL, INTO(no_stitch, NOTHING),
	  "do not complete cut chains from other samples" },
	{ OPTIONS_FILES, 0, "sysroot", "DIR", INTO(sysroot, STRING),
	  "recorded paths are under DIR" },
	{ OPTIONS_FILES, 0, "debug-dir", "DIR", INTO(debug_dirs, STRINGS),
	  "look for debug files in DIR too" },
	{ OPTIONS_FILES, 0, "buildid-dir", "DIR", INTO(buildid_dir, STRING),
	  "perf's build-id cache (default: ~/.debug)" },
	{ OPTIONS_FILES, 0, "kallsyms", "FILE", INTO(kallsyms, STRING),
	  "the recorded kernel's symbols" },
	{ OPTIONS_FILES, 0, "vmlinux", "FILE", INTO(vmlinux, STRING),
	  "its image, for inline frames and lines" },
	{ OPTIONS_CORE, 0, "exe", "FILE", INTO(exe, STRING),
	  "a core dump's program, if it is not at its path" },
	{ OPTIONS_CACHE, 0, "cache-dir", "DIR", INTO(cache_dir, STRING),
	  "keep compiled unwind rules in DIR" },
	{ OPTIONS_FILTER, 0, "pid", "LIST", INTO(filter.pids, NUMBERS),
	  "only these processes, such as 7,20-24" },
	{ OPTIONS_FILTER, 0, "tid", "LIST", INTO(filter.tids, NUMBERS), "only these threads" },
	{ OPTIONS_FILTER, 0, "comm", "LIST", INTO(filter.comms, STRINGS),
	  "only threads with these names" },
	{ OPTIONS_FILTER, 0, "event", "LIST", INTO(filter.events, STRINGS), "only these events" },
	{ OPTIONS_FILTER, 0, "cpu", "LIST", INTO(filter.cpus, NUMBERS), "only these CPUs" },
	{ OPTIONS_FILTER, 0, "time", "START,END", INTO(filter.times, TIMES),
	  "only these seconds, or with + those from the start" },
	{ OPTIONS_PROFILE | OPTIONS_STATS, 0, "focus", "PATTERN", INTO(filter.focused, PATTERN),
	  "only samples with such a frame: NAME, re:RE, module:M" },
	{ OPTIONS_PROFILE | OPTIONS_STATS, 0, "ignore", "PATTERN", INTO(filter.ignored, PATTERN),
	  "only samples without such a frame" },
	{ OPTIONS_PROFILE, 0, "hide", "PATTERN", INTO(filter.hidden, PATTERN),
	  "take such frames out; their callers get the weight" },
	{ OPTIONS_PROFILE, 0, "fold-interpreter", NULL, INTO(filter.folds_interpreter, NOTHING),
	  "take out the frames of Python, V8, the JVM or LuaJIT" },
	{ 0, 'q', "quiet", NULL, INTO(quiet, NOTHING), "print no summary, progress or warning" },
	{ 0, 'v', "verbose", NULL, INTO(verbose, NOTHING),
	  "say which files are used, and which refused" },
	{ 0, 'h', "help", NULL, .help = "print this help" },
};

static int key_of(size_t index)
{
	return known[index].letter ? known[index].letter : KEY_LONG + (int)index;
}

static bool is_offered(const struct command *command, const struct known_option *option)
{
	return !option->groups || (option->groups & command->groups);
}

static void print_option(const struct known_option *option)
{
	int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

	width += printf("--%s", option->name);
	if (option->argument)
		width += printf(" %s", option->argument);
	printf("%*s%s\n", UWC_MAX(HELP_COLUMN - width, 1), "", option->help);
}

void options_help(const struct command *command)
{
	printf("Usage: unwcore %s [OPTION]... %s\n%s\n", command->name, command->operands,
	       command->about);
	for (size_t i = 0; i < UWC_COUNT(known); i++)
		if (is_offered(command, &known[i]))
			print_option(&known[i]);
	printf("\nExamples:\n%s", command->examples);
	check_stdout();
	exit(STATUS_DONE);
}

uint64_t option_number(const char *option, const char *value, uint64_t least, uint64_t most)
{
	char *end;

	errno = 0;
	unsigned long long number = strtoull(value, &end, 10);

	if (*value < '0' || *value > '9' || *end || errno || number < least || number > most)
		fail_usage("%s takes a number from %llu to %llu, not '%s'", option,
			   (unsigned long long)least, (unsigned long long)most, value);
	return number;
}

static unsigned default_jobs(const struct options *options, bool is_live)
{
	struct stat status;
	cpu_set_t usable;

	if (!is_live && options->operand_count <= 1 && !stat(options_recording(options), &status) &&
	    S_ISREG(status.st_mode) && status.st_size < SMALL_RECORDING_BYTES)
		return 1;
	/* The call fails only where there are more CPUs than the set holds. */
	if (sched_getaffinity(0, sizeof(usable), &usable) || CPU_COUNT(&usable) > MAX_DEFAULT_JOBS)
		return MAX_DEFAULT_JOBS;
	return (unsigned)CPU_COUNT(&usable);
}

static void take_skew(struct options *options, const char *value)
{
	options->force_skew = strcmp(value, "auto") != 0;
	if (!options->force_skew)
		return;
	for (options->skew = UNWCORE_SKEW_NONE; options->skew <= UNWCORE_SKEW_LATE; options->skew++)
		if (!strcmp(value, unwcore_skew_name(options->skew)))
			return;
	fail_usage("--skew takes auto, none, after or late, not '%s'", value);
}

static enum weight weight_named(const char *value)
{
	static const char *const names[] = {
		[WEIGHT_PERIOD] = "period",
		[WEIGHT_SAMPLES] = "samples",
		[WEIGHT_OFF_CPU] = "off-cpu",
		[WEIGHT_WALL] = "wall",
	};

	for (size_t i = 0; i < UWC_COUNT(names); i++)
		if (!strcmp(value, names[i]))
			return (enum weight)i;
	fail_usage("--weight takes period, samples, off-cpu or wall, not '%s'", value);
}

static void note_filter(struct options *options, const struct known_option *option,
			const char *value)
{
	struct uwc_text *typed = &options->typed_filters;

	if (option->offset - offsetof(struct options, filter) >= sizeof(options->filter))
		return;
	uwc_text_printf(typed, "%s--%s%s", typed->size ? " " : "", option->name,
			option->argument ? " " : "");
	if (option->argument)
		write_shell_word(typed, value);
}

static void take(struct options *options, int key, const char *value)
{
	size_t index = 0;

	while (key_of(index) != key)
		index++;

	void *field = (char *)options + known[index].offset;

	note_filter(options, &known[index], value);
	switch (known[index].type) {
	case TAKES_NOTHING:
		*(bool *)field = true;
		break;
	case TAKES_STRING:
		*(const char **)field = value;
		break;
	case TAKES_STRINGS:
		must_allocate(UWC_ARRAY_ADD(NULL, *(string_list *)field, value));
		break;
	case TAKES_NUMBERS:
		if (!filter_add_numbers(field, value))
			fail_usage("--%s takes numbers and ranges such as 7,20-24, not '%s'",
				   known[index].name, value);
		break;
	case TAKES_OPERAND:
		options->operands[options->operand_count++] = optarg;
		break;
	case TAKES_PATTERN:
		patterns_add(field, known[index].name, value);
		break;
	case TAKES_TIMES:
		if (!filter_add_times(field, value))
			fail_usage("--time takes START,END in seconds, such as 12.5,14 or from the "
				   "recording's start +500ms,+2, not '%s'",
				   value);
		break;
	case TAKES_JOBS:
		options->jobs = (unsigned)option_number("-j", value, 1, MAX_JOBS);
		break;
	case TAKES_WEIGHT:
		options->weight = weight_named(value);
		options->has_weight = true;
		break;
	case TAKES_SKEW:
		take_skew(options, value);
	}
}

static _Noreturn void refuse(const struct command *command, int key, const char *word)
{
	char letter[] = { '-', (char)optopt, '\0' };

	if (key == ':')
		fail_usage("option '%s' needs an argument; see 'unwcore %s --help'", word,
			   command->name);
	fail_usage("unknown option '%s'; see 'unwcore %s --help'",
		   optopt > 0 && optopt < KEY_LONG && strncmp(word, "--", 2) != 0 ? letter : word,
		   command->name);
}

void options_parse(const struct command *command, int argc, char **argv, struct options *options)
{
	struct option longs[UWC_COUNT(known) + 1] = { 0 }, *next = longs;
	/* With the '-', operands come in their order among those of -i. */
	char shorts[2 * UWC_COUNT(known)] = "-:", *letter = shorts + strlen(shorts);
	bool runs_program = command->groups & OPTIONS_RECORD;

	/* With a '+', all that follows the first operand is left for the program. */
	if (runs_program)
		shorts[0] = '+';
	for (size_t i = 0; i < UWC_COUNT(known); i++) {
		if (!is_offered(command, &known[i]))
			continue;
		*next++ = (struct option){ known[i].name, !!known[i].argument, NULL, key_of(i) };
		if (known[i].letter)
			*letter++ = known[i].letter;
		if (known[i].letter && known[i].argument)
			*letter++ = ':';
	}
	*options = (struct options){ .words = argv,
				     .operands = allocate((size_t)argc, sizeof(char *)) };
	for (int key; (key = getopt_long(argc, argv, shorts, longs, NULL)) != -1;) {
		if (key == '?' || key == ':')
			refuse(command, key, argv[optind - 1]);
		if (key == 'h')
			options_help(command);
		take(options, key == KEY_OPERAND ? 'i' : key, optarg ? optarg : "");
	}
	while (optind < argc)
		options->operands[options->operand_count++] = argv[optind++];
	options->has_output = options->output;
	if (options->output && !strcmp(options->output, "-"))
		options->output = NULL;
	if (!options->jobs)
		options->jobs = command->groups & (OPTIONS_RUN | OPTIONS_PACK)
					? default_jobs(options, runs_program)
					: 1;
}

void options_free(struct options *options)
{
	free(options->operands);
	uwc_text_free(&options->typed_filters);
	free(options->debug_dirs.items);
	free(options->source_dirs.items);
	free(options->recorded_pids.items);
	free(options->filter.pids.items);
	free(options->filter.tids.items);
	free(options->filter.cpus.items);
	free(options->filter.times.items);
	free(options->filter.comms.items);
	free(options->filter.events.items);
	patterns_free(&options->filter.focused);
	patterns_free(&options->filter.ignored);
	patterns_free(&options->filter.hidden);
}

const char *options_recording(const struct options *options)
{
	if (options->operand_count > 1)
		fail_usage("one recording at a time, but '%s' is a second", options->operands[1]);
	return options->operand_count ? options->operands[0] : "perf.data";
}
