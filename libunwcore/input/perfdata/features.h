/* SPDX-License-Identifier: MIT */
/* The features of a header that reading needs. */
#pragma once

#include "input/perfdata/header.h"

/* By a reader with these enum unwcore_reader_flags. */
bool uwc_feature_is_needed(uint32_t id, uint32_t flags);
/* Notes in the header what the feature says. Of a damaged one, that is what is intact. */
int uwc_feature_decode(struct uwc_header *header, const struct uwc_feature *feature);
