/* SPDX-License-Identifier: MIT */
/* Encodes protocol buffers, and writes them gzipped. */
#pragma once

#include <zlib.h>

#include "replay/profile/profile.h"

void uwc_proto_varint(struct uwc_text *message, uint64_t value);
/* Leaves the field out if its value is 0, the default. */
void uwc_proto_number(struct uwc_text *message, unsigned field, uint64_t value);
/* Adds `inner` as a field, be it a string, a packed list or a message, and empties it. */
void uwc_proto_move(struct uwc_text *message, unsigned field, struct uwc_text *inner);

struct uwc_proto_file {
	uwc_profile_writer *write;
	void *context;
	int error; /* the first one; nothing is written after it */
	z_stream stream;
	struct uwc_text message; /* the part of the outermost message that is not yet compressed */
	struct uwc_text compressed;
};

void uwc_proto_file_open(struct uwc_proto_file *file, uwc_profile_writer *write, void *context);
/* Adds `inner` as a field of the outermost message, and empties it. */
void uwc_proto_file_move(struct uwc_proto_file *file, unsigned field, struct uwc_text *inner);
/* Returns the file's error, or 0. */
int uwc_proto_file_close(struct uwc_proto_file *file);
