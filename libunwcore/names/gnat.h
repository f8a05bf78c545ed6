/* SPDX-License-Identifier: MIT */
/* Demangling the names that a binary shows to be Ada's. By its form, `a__b` could as well be C. */
#pragma once

#include "names/description.h"

/*
 * Gives those names their Ada form, with the raw one as the linkage name. Such a symbol moves to
 * the first source frame. Pointers last until the next call.
 */
void uwc_gnat_respell(struct uwc_binary *binary, struct uwc_description *found);
