// SPDX-License-Identifier: MIT
// The stepper's command line.
#include "options.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "perfwriter.h"
#include "util.h"

#define TIMER_MAX 500000

static const char usage[] =
	"Usage: step -o PREFIX [OPTION]... -- PROGRAM [ARGUMENT]...\n"
	"Single-step PROGRAM and its threads. Write PREFIX.CASE.data, a perf recording, for each\n"
	"case, and the true chains that they share to PREFIX.truth.\n"
	"\n"
	"  --case CASE        may be repeated (default: none)\n"
	"  --start POINT      loader, entry (default) or getppid: the first such system call,\n"
	"                     which PROGRAM is run twice to reach, both times the same way\n"
	"  --steps N          stop after N instructions (default: at exit)\n"
	"  --period N         sample each instruction with a chance of 1 in N (default: 100)\n"
	"  --timer N          let PROGRAM run freely, stop its first thread about every N\n"
	"                     microseconds, and step it only through the skid. This writes no\n"
	"                     true chains: the truth is the same sample in the case none\n"
	"  --samples N        with --timer: stop after N samples (default: at exit)\n"
	"  --seed N           for the samples and their delays (default: 1)\n"
	"  --dump-size N      bytes of stack in a sample (default: 8192)\n"
	"  --trim             leave out the unused end of each dump\n"
	"  --buildid-dir DIR  store the vdso in this perf build-id cache\n"
	"  --hide-dir DIR     record the path DIR/NAME as /NAME\n"
	"\n"
	"Cases:\n";

static const struct option long_options[] = {
	{ "case", required_argument, NULL, 'c' },
	{ "start", required_argument, NULL, 'a' },
	{ "steps", required_argument, NULL, 'n' },
	{ "period", required_argument, NULL, 'p' },
	{ "timer", required_argument, NULL, 'T' },
	{ "samples", required_argument, NULL, 'S' },
	{ "seed", required_argument, NULL, 's' },
	{ "dump-size", required_argument, NULL, 'd' },
	{ "trim", no_argument, NULL, 't' },
	{ "buildid-dir", required_argument, NULL, 'b' },
	{ "hide-dir", required_argument, NULL, 'i' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static _Noreturn void exit_with_usage(FILE *file, int status)
{
	fputs(usage, file);
	case_list(file);
	exit(status);
}

static uint64_t parse_number(const char *text, uint64_t max)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (*end || !value || value > max)
		die("'%s' is not a number from 1 to %llu", text, (unsigned long long)max);
	return value;
}

static enum start parse_start(const char *text)
{
	static const char *const names[] = {
		[START_ENTRY] = "entry",
		[START_LOADER] = "loader",
		[START_GETPPID] = "getppid",
	};

	for (size_t i = 0; i < COUNT(names); i++)
		if (!strcmp(text, names[i]))
			return i;
	die("unknown start '%s'", text);
}

static void add_case(struct options *options, const char *name)
{
	if (options->case_count == CASES_MAX)
		die("more than %d cases", CASES_MAX);
	if (!case_parse(name, &options->cases[options->case_count++]))
		die("unknown case '%s'", name);
}

static void apply(struct options *options, int letter, const char *value)
{
	switch (letter) {
	case 'o':
		options->prefix = value;
		break;
	case 'c':
		add_case(options, value);
		break;
	case 'a':
		options->start = parse_start(value);
		break;
	case 'n':
		options->max_steps = parse_number(value, INT64_MAX);
		break;
	case 'p':
		options->period = parse_number(value, INT64_MAX);
		break;
	case 'T':
		options->timer = parse_number(value, TIMER_MAX);
		break;
	case 'S':
		options->max_samples = parse_number(value, INT64_MAX);
		break;
	case 's':
		options->seed = parse_number(value, INT64_MAX);
		break;
	case 'd':
		options->dump_size = (parse_number(value, DUMP_SIZE_MAX) + 7) / 8 * 8;
		break;
	case 't':
		options->trim_dumps = true;
		break;
	case 'b':
		options->buildid_dir = value;
		break;
	case 'i':
		options->hidden_dir = value;
		break;
	case 'h':
		exit_with_usage(stdout, EXIT_SUCCESS);
	default:
		exit_with_usage(stderr, 2);
	}
}

void options_parse(int argc, char **argv, struct options *options)
{
	int letter;

	*options = (struct options){ .period = 100,
				     .max_steps = UINT64_MAX,
				     .max_samples = UINT64_MAX,
				     .seed = 1,
				     .dump_size = 8192 };
	while ((letter = getopt_long(argc, argv, "+o:", long_options, NULL)) != -1)
		apply(options, letter, optarg);
	if (!options->prefix || optind == argc)
		exit_with_usage(stderr, 2);
	if (!options->case_count)
		add_case(options, "none");
	options->command = argv + optind;
}
