/* SPDX-License-Identifier: MIT */
/* One table of the shared options gives both their parser and their help. */
#include "cli/options.h"
#include "cli/output.h"
#include <errno.h>
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_JOBS 1024
/* Reading, history and writing are serial, and each thread has caches of its own. */
#define MAX_DEFAULT_JOBS 4
/* Below this, filling a second set of caches costs more than the work that it would share. */
#define SMALL_RECORDING_BYTES (1 << 20)
#define HELP_COLUMN 26

/* Keys below KEY_LONG_ONLY are the short options. */
enum key {
	KEY_LONG_ONLY = 256,
	KEY_SYSROOT,
	KEY_DEBUG_DIR,
	KEY_BUILDID_DIR,
	KEY_KALLSYMS,
	KEY_CACHE_DIR,
	KEY_SKEW,
	KEY_STRICT,
	KEY_NO_STITCH,
	KEY_NO_SYMBOLS,
	KEY_NO_INLINE,
	KEY_NO_DEMANGLE,
	KEY_LINES,
	KEY_PID,
	KEY_TID,
	KEY_COMM,
	KEY_EVENT,
	KEY_CPU,
	KEY_TIME,
	KEY_OWN /* plus the index of the subcommand's own option */
};

static const struct shared_option {
	unsigned group; /* 0 for every subcommand */
	int key;
	const char *name;
	const char *argument;
	const char *help;
} shared[] = {
	{ OPTIONS_RUN, 'o', "output", "FILE", "write to FILE, not to standard output" },
	{ OPTIONS_RUN, 'j', "jobs", "N", "use N threads; the output is the same for every N" },
	{ OPTIONS_NAMES, KEY_NO_SYMBOLS, "no-symbols", NULL, "give modules and addresses only" },
	{ OPTIONS_NAMES, KEY_NO_INLINE, "no-inline", NULL, "leave out inlined functions" },
	{ OPTIONS_NAMES, KEY_NO_DEMANGLE, "no-demangle", NULL, "keep C++ and Rust names mangled" },
	{ OPTIONS_NAMES, KEY_LINES, "lines", NULL, "add source files and lines" },
	{ OPTIONS_SKEW, KEY_SKEW, "skew", "CASE",
	  "registers of exact samples: auto, none, after, late" },
	{ OPTIONS_CHAINS, KEY_STRICT, "strict", NULL,
	  "end chains before scan, inferred or stitched frames" },
	{ OPTIONS_CHAINS, KEY_NO_STITCH, "no-stitch", NULL,
	  "do not complete cut chains from other samples" },
	{ OPTIONS_FILES, KEY_SYSROOT, "sysroot", "DIR", "recorded paths are under DIR" },
	{ OPTIONS_FILES, KEY_DEBUG_DIR, "debug-dir", "DIR", "look for debug files in DIR too" },
	{ OPTIONS_FILES, KEY_BUILDID_DIR, "buildid-dir", "DIR",
	  "perf's build-id cache (default: ~/.debug)" },
	{ OPTIONS_FILES, KEY_KALLSYMS, "kallsyms", "FILE", "the recorded kernel's symbols" },
	{ OPTIONS_CACHE, KEY_CACHE_DIR, "cache-dir", "DIR", "keep compiled unwind rules in DIR" },
	{ OPTIONS_FILTER, KEY_PID, "pid", "LIST", "only these processes, such as 7,20-24" },
	{ OPTIONS_FILTER, KEY_TID, "tid", "LIST", "only these threads" },
	{ OPTIONS_FILTER, KEY_COMM, "comm", "LIST", "only threads with these names" },
	{ OPTIONS_FILTER, KEY_EVENT, "event", "LIST", "only these events" },
	{ OPTIONS_FILTER, KEY_CPU, "cpu", "LIST", "only these CPUs" },
	{ OPTIONS_FILTER, KEY_TIME, "time", "START,END",
	  "only these seconds; either may be left out" },
	{ 0, 'q', "quiet", NULL, "print no summary, progress or warning" },
	{ 0, 'v', "verbose", NULL, "say which files are used, and which refused" },
	{ 0, 'h', "help", NULL, "print this help" },
};

static bool is_offered(const struct command *command, const struct shared_option *option)
{
	return !option->group || (option->group & command->groups);
}

static void print_option(int key, const char *name, const char *argument, const char *help)
{
	int width = key < KEY_LONG_ONLY ? printf("  -%c, ", key) : printf("      ");

	width += printf("--%s%s%s", name, argument ? " " : "", argument ? argument : "");
	printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", help);
}

static _Noreturn void print_help(const struct command *command)
{
	printf("Usage: unwcore %s [OPTION]... %s\n%s\n", command->name, command->operands,
	       command->about);
	for (size_t i = 0; i < command->own_count; i++)
		print_option(KEY_OWN, command->own[i].name, command->own[i].argument,
			     command->own[i].help);
	for (size_t i = 0; i < COUNT_OF(shared); i++)
		if (is_offered(command, &shared[i]))
			print_option(shared[i].key, shared[i].name, shared[i].argument,
				     shared[i].help);
	if (command->examples)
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

static bool has_small_input(const struct options *options)
{
	struct stat status;

	return options->operand_count <= 1 && !stat(options_recording(options), &status) &&
	       S_ISREG(status.st_mode) && status.st_size < SMALL_RECORDING_BYTES;
}

static unsigned default_jobs(const struct options *options)
{
	cpu_set_t usable;

	if (has_small_input(options))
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

static void take_numbers(struct range_list *list, const char *option, const char *value)
{
	if (!filter_add_numbers(list, value))
		fail_usage("%s takes numbers and ranges such as 7,20-24, not '%s'", option, value);
}

static void take_filter(struct filter *filter, int key, const char *value)
{
	if (key == KEY_PID)
		take_numbers(&filter->pids, "--pid", value);
	else if (key == KEY_TID)
		take_numbers(&filter->tids, "--tid", value);
	else if (key == KEY_CPU)
		take_numbers(&filter->cpus, "--cpu", value);
	else if (key == KEY_COMM)
		filter_add_names(&filter->comms, value);
	else if (key == KEY_EVENT)
		filter_add_names(&filter->events, value);
	else if (!filter_add_times(&filter->times, value))
		fail_usage("--time takes START,END in seconds, such as 12.5,14, not '%s'", value);
}

static void take(struct options *options, int key, const char *value)
{
	switch (key) {
	case 'o':
		options->output = strcmp(value, "-") ? value : NULL;
		break;
	case 'j':
		options->jobs = (unsigned)option_number("-j", value, 1, MAX_JOBS);
		break;
	case 'q':
		options->quiet = true;
		break;
	case 'v':
		options->verbose = true;
		break;
	case KEY_SYSROOT:
		options->sysroot = value;
		break;
	case KEY_DEBUG_DIR:
		RESERVE(options->debug_dirs, options->debug_dir_capacity,
			options->debug_dir_count + 1);
		options->debug_dirs[options->debug_dir_count++] = value;
		break;
	case KEY_BUILDID_DIR:
		options->buildid_dir = value;
		break;
	case KEY_KALLSYMS:
		options->kallsyms = value;
		break;
	case KEY_CACHE_DIR:
		options->cache_dir = value;
		break;
	case KEY_SKEW:
		take_skew(options, value);
		break;
	case KEY_STRICT:
		options->strict = true;
		break;
	case KEY_NO_STITCH:
		options->no_stitch = true;
		break;
	case KEY_NO_SYMBOLS:
		options->no_symbols = true;
		break;
	case KEY_NO_INLINE:
		options->no_inline = true;
		break;
	case KEY_NO_DEMANGLE:
		options->no_demangle = true;
		break;
	case KEY_LINES:
		options->lines = true;
		break;
	default:
		take_filter(&options->filter, key, value);
	}
}

static struct option *long_options(const struct command *command)
{
	struct option *all = allocate(COUNT_OF(shared) + command->own_count + 1, sizeof(*all));
	struct option *next = all;

	for (size_t i = 0; i < COUNT_OF(shared); i++)
		if (is_offered(command, &shared[i]))
			*next++ = (struct option){ shared[i].name, !!shared[i].argument, NULL,
						   shared[i].key };
	for (size_t i = 0; i < command->own_count; i++)
		*next++ = (struct option){ command->own[i].name, !!command->own[i].argument, NULL,
					   KEY_OWN + (int)i };
	return all;
}

static _Noreturn void refuse(const struct command *command, int key, const char *word)
{
	char letter[] = { '-', (char)optopt, '\0' };

	if (key == ':')
		fail_usage("option '%s' needs an argument; see 'unwcore %s --help'", word,
			   command->name);
	fail_usage("unknown option '%s'; see 'unwcore %s --help'",
		   optopt > 0 && optopt < KEY_LONG_ONLY && strncmp(word, "--", 2) != 0 ? letter
										       : word,
		   command->name);
}

void options_parse(const struct command *command, int argc, char **argv, struct options *options)
{
	struct option *longs = long_options(command);
	const char *shorts = command->groups & OPTIONS_RUN ? ":hqvo:j:" : ":hqv";

	*options = (struct options){ 0 };
	for (int key; (key = getopt_long(argc, argv, shorts, longs, NULL)) != -1;) {
		if (key == '?' || key == ':')
			refuse(command, key, argv[optind - 1]);
		if (key == 'h') {
			free(longs);
			print_help(command);
		}
		if (key >= KEY_OWN)
			*command->own[key - KEY_OWN].value = optarg ? optarg : "";
		else
			take(options, key, optarg ? optarg : "");
	}
	free(longs);
	options->operands = argv + optind;
	options->operand_count = (size_t)(argc - optind);
	if (!options->jobs)
		options->jobs = default_jobs(options);
}

void options_free(struct options *options)
{
	free(options->debug_dirs);
	filter_free(&options->filter);
}

const char *options_recording(const struct options *options)
{
	if (options->operand_count > 1)
		fail_usage("one recording at a time, but '%s' is a second", options->operands[1]);
	return options->operand_count ? options->operands[0] : "perf.data";
}
