/* SPDX-License-Identifier: MIT */
/* The subcommands. argv[0] is the subcommand's name, and the result is the exit status. */
#pragma once

int replay_main(int argc, char **argv);
int stats_main(int argc, char **argv);
int explain_main(int argc, char **argv);
int verify_main(int argc, char **argv);
int cache_main(int argc, char **argv);
