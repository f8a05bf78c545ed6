/* SPDX-License-Identifier: MIT */
/* The unwcore command: chooses the subcommand. */
#include <stdio.h>

#include "cli/commands/commands.h"
#include "cli/frames/frame_filter.h"
#include "cli/output.h"
#include "cli/signals.h"
#include "unwcore.h"

static const struct command *const subcommands[] = {
	&record_command,  &replay_command, &report_command, &diff_command,  &stats_command,
	&explain_command, &verify_command, &pack_command,   &cache_command,
};

static void print_help(void)
{
	puts("Usage: unwcore COMMAND [OPTION]... [FILE]\n"
	     "Profiles a program, or reads perf's recording of it, with correct callchains.\n\n"
	     "Commands:");
	for (size_t i = 0; i < UWC_COUNT(subcommands); i++)
		printf("  %-9s %s\n", subcommands[i]->name, subcommands[i]->summary);
	puts("\n  -h, --help      print this help; 'unwcore COMMAND --help' has the options\n"
	     "  -V, --version   print the version and the optional parts of this build\n\n"
	     "Examples:\n"
	     "  unwcore record -o flame.svg -- ./program\n"
	     "  unwcore record ./program && unwcore report\n"
	     "  perf record --call-graph dwarf --user-callchains -- ./program\n"
	     "  unwcore replay -o flame.svg perf.data\n\n"
	     "Exit status: 0 done; 1 failed; 2 bad usage; 3 the input is damaged, and all that\n"
	     "was intact was written; 4 diff has found a slowdown beyond --fail-above.\n"
	     "record exits with its program's status.");
}

static void print_version(void)
{
#ifdef HAVE_LIBUNWIND
	const char *libunwind = "+libunwind";
#else
	const char *libunwind = "-libunwind";
#endif
	printf("unwcore %s\noptional parts: %s %s\n", unwcore_version(), unwcore_features(),
	       libunwind);
}

static const struct command *find_subcommand(const char *name)
{
	for (size_t i = 0; i < UWC_COUNT(subcommands); i++)
		if (!strcmp(name, subcommands[i]->name))
			return subcommands[i];
	fail_usage("unknown %s '%s'; see 'unwcore --help'", name[0] == '-' ? "option" : "command",
		   name);
}

static enum status run_subcommand(int argc, char **argv)
{
	const struct command *command = find_subcommand(argv[0]);
	struct options options;

	options_parse(command, argc, argv, &options);

	enum status status = command->run(&options);

	if (!options.quiet)
		warn_of_unmatched_patterns(&options.filter);
	options_free(&options);
	return status;
}

int main(int argc, char **argv)
{
	int status = STATUS_DONE;

	reserve_standard_descriptors();
	signals_install();
	if (argc < 2)
		fail_usage("a command is needed, such as 'unwcore replay'; see 'unwcore --help'");

	const char *word = argv[1];

	if (!strcmp(word, "help") && argc > 2)
		options_help(find_subcommand(argv[2]));
	else if (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"))
		print_help();
	else if (!strcmp(word, "--version") || !strcmp(word, "-V"))
		print_version();
	else
		status = run_subcommand(argc - 1, argv + 1);
	check_stdout();
	return status;
}
