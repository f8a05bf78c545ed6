/* SPDX-License-Identifier: MIT */
/* Turns a sample record into the samples that it stands for, which are usually one. */
#pragma once

#include "input/perfdata/reader.h"

/* These return 0 or an error that ends the reading. The batch must not be full. */
int uwc_add_sample(unwcore_reader *reader, unwcore_batch *batch,
		   const struct uwc_timed_record *timed);
/* Adds the next sample of the reader's group, if it has one. */
int uwc_add_group_member(unwcore_reader *reader, unwcore_batch *batch);
