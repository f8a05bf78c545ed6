/* SPDX-License-Identifier: MIT */
/* Puts records into COMPRESSED ones, which are pieces of one zstd frame that is never closed. */
#include "input/rewrite/output.h"

#ifdef HAVE_ZSTD
#include <stdlib.h>
#include <zstd.h>

#define LEVEL 1
#define PERF_COMPRESSION_ZSTD 1
/* perf unpacks each record into a buffer of the size that the feature states. */
#define MAX_PIECE_BYTES ((size_t)512 << 10)
#define STATED_BUFFER_BYTES (MAX_PIECE_BYTES + UWC_MAX_RECORD_SIZE + 1)
#define MAX_BODY_BYTES (UWC_MAX_RECORD_SIZE / UWC_WORD * UWC_WORD - UWC_RECORD_HEADER_SIZE)
/* A block with no contents is this many zeros. Up to 7 of them pad a piece to whole words. */
#define EMPTY_BLOCK_BYTES 3

struct uwc_compressor {
	ZSTD_CCtx *context;
	uwc_buffer records; /* the output's spare buffer */
	uint8_t piece[ZSTD_COMPRESSBOUND(MAX_PIECE_BYTES) + UWC_WORD * EMPTY_BLOCK_BYTES];
};

static struct uwc_feature *new_feature(bool big_endian)
{
	/* Its version, the method, the level, the ratio (not known yet) and the buffer's size. */
	const uint32_t fields[] = { 0, PERF_COMPRESSION_ZSTD, LEVEL, 0, STATED_BUFFER_BYTES };
	struct uwc_feature *feature = malloc(sizeof(*feature) + sizeof(fields));

	if (!feature)
		return NULL;
	*feature = (struct uwc_feature){ .id = UWC_FEATURE_COMPRESSED, .size = sizeof(fields) };
	for (size_t i = 0; i < UWC_COUNT(fields); i++)
		uwc_store_number(feature->bytes + i * sizeof(fields[0]), fields[i],
				 sizeof(fields[0]), big_endian);
	return feature;
}

int uwc_compression_start(struct uwc_perf_output *output)
{
	output->compression = new_feature(output->big_endian);
	output->compressor = calloc(1, sizeof(*output->compressor));
	if (!output->compression || !output->compressor)
		return UNWCORE_E_NO_MEMORY;

	ZSTD_CCtx *context = output->compressor->context = ZSTD_createCCtx();

	if (!context)
		return UNWCORE_E_NO_MEMORY;
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
	return 0;
}

void uwc_compression_free(struct uwc_perf_output *output)
{
	if (output->compressor) {
		ZSTD_freeCCtx(output->compressor->context);
		free(output->compressor->records.items);
	}
	free(output->compressor);
	free(output->compression);
}

static void write_piece(struct uwc_perf_output *output, const uint8_t *records, size_t size)
{
	struct uwc_compressor *compressor = output->compressor;
	ZSTD_inBuffer in = { records, size, 0 };
	ZSTD_outBuffer out = { compressor->piece, ZSTD_COMPRESSBOUND(MAX_PIECE_BYTES), 0 };

	/* The piece has room for any result, so only a lack of memory leaves something over. */
	if (ZSTD_compressStream2(compressor->context, &out, &in, ZSTD_e_flush) != 0) {
		output->error = UNWCORE_E_NO_MEMORY;
		return;
	}
	for (; out.pos % UWC_WORD; out.pos += EMPTY_BLOCK_BYTES)
		memset(compressor->piece + out.pos, 0, EMPTY_BLOCK_BYTES);
	for (size_t at = 0; at < out.pos; at += MAX_BODY_BYTES)
		uwc_write_padded_record(output, UWC_RECORD_COMPRESSED, 0, compressor->piece + at,
					UWC_MIN(out.pos - at, MAX_BODY_BYTES));
}

void uwc_compress_records(struct uwc_perf_output *output)
{
	size_t kept = output->final_count;

	if (!output->compressor || kept == output->buffer.count)
		return;

	uwc_buffer records = output->buffer;
	uint64_t plain_end = output->offset;

	output->buffer = output->compressor->records;
	output->compressor->records = records;
	output->buffer.count = 0;
	output->offset -= records.count;
	uwc_write_bytes(output, records.items, kept);
	for (size_t at = kept; at < records.count && !output->error; at += MAX_PIECE_BYTES)
		write_piece(output, records.items + at,
			    UWC_MIN(records.count - at, MAX_PIECE_BYTES));
	output->final_count = output->buffer.count;
	output->saved_bytes += plain_end - output->offset;
}
#else
int uwc_compression_start(struct uwc_perf_output *output)
{
	(void)output;
	return UNWCORE_E_UNSUPPORTED;
}

void uwc_compression_free(struct uwc_perf_output *output)
{
	(void)output;
}

void uwc_compress_records(struct uwc_perf_output *output)
{
	(void)output;
}
#endif
