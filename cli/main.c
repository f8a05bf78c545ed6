/* SPDX-License-Identifier: MIT */
/* The unwcore command: chooses the subcommand. */
#include <stdio.h>

#include "cli/commands/commands.h"
#include "cli/output.h"
#include "cli/signals.h"
#include "unwcore.h"

static const struct subcommand {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *about;
} subcommands[] = {
	{ "replay", replay_main, "write the callchains of a recording" },
	{ "stats", stats_main, "count events, skew, repairs and why chains end" },
	{ "explain", explain_main, "show each step of one sample" },
	{ "verify", verify_main, "compare the chains with those of libunwind" },
	{ "cache", cache_main, "look after the rule cache on disk" },
};

static void print_help(void)
{
	puts("Usage: unwcore COMMAND [OPTION]... [FILE]\n"
	     "Turns 'perf record --call-graph dwarf' recordings into correct callchains.\n\n"
	     "Commands:");
	for (size_t i = 0; i < UWC_COUNT(subcommands); i++)
		printf("  %-9s %s\n", subcommands[i].name, subcommands[i].about);
	puts("\n  -h, --help      print this help; 'unwcore COMMAND --help' has the options\n"
	     "  -V, --version   print the version and the optional parts of this build\n\n"
	     "Examples:\n"
	     "  perf record --call-graph dwarf -- ./program\n"
	     "  unwcore replay | less\n"
	     "  unwcore replay -o flame.svg\n\n"
	     "Exit status: 0 done; 1 failed; 2 bad usage; 3 the input is damaged, and all that\n"
	     "was intact was written.");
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

static const struct subcommand *find_subcommand(const char *name)
{
	for (size_t i = 0; i < UWC_COUNT(subcommands); i++)
		if (!strcmp(name, subcommands[i].name))
			return &subcommands[i];
	fail_usage("unknown %s '%s'; see 'unwcore --help'", name[0] == '-' ? "option" : "command",
		   name);
}

int main(int argc, char **argv)
{
	int status = STATUS_DONE;

	signals_install();
	if (argc < 2)
		fail_usage("a command is needed, such as 'unwcore replay'; see 'unwcore --help'");

	const char *word = argv[1];

	if (!strcmp(word, "help") && argc > 2)
		status = find_subcommand(argv[2])->run(2, (char *[]){ argv[2], "--help", NULL });
	else if (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"))
		print_help();
	else if (!strcmp(word, "--version") || !strcmp(word, "-V"))
		print_version();
	else
		status = find_subcommand(word)->run(argc - 1, argv + 1);
	check_stdout();
	return status;
}
