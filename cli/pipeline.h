/* SPDX-License-Identifier: MIT */
/* Takes one recording through the stages, on as many threads as the options ask for. */
#pragma once

#include "cli/run.h"

/* Guards the run's locations and the labels of its profile. */
uwc_monitor pipeline_monitor;

/* Returns the reader's last result. */
int pipeline_run(struct command_run *run, unwcore_store *store, unwcore_reader *reader);
