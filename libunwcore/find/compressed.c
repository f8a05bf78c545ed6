/* SPDX-License-Identifier: MIT */
/* One loop over the streaming decoders of zlib, liblzma and libzstd. */
#include "find/compressed.h"

#include <zlib.h>
#ifdef HAVE_LZMA
#include <lzma.h>
#endif
#ifdef HAVE_ZSTD
#include <zstd.h>
#include <zstd_errors.h>
#endif

#include "base/interrupt.h"
#include "base/io.h"
#include "unwcore.h"

#define STEP_BYTES 32768
/* Short work does not look at the job: see uwc_may_go_on(). */
#define UNINTERRUPTED_BYTES (1 << 20)
#define MAX_XZ_MEMORY (128 << 20)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GOES_ON 1

struct decompression {
	int fd; /* or -1 if `in` holds all of the input */
	uint64_t offset;
	size_t limit;
	uwc_decompressed *bytes;
	uint8_t buffer[STEP_BYTES];
	const uint8_t *in;
	size_t in_left;
	uint8_t *out;
	size_t out_left;
};

/* Moves `in_left` and `out_left` on. Returns GOES_ON, 0 at the end of the stream, or an error. */
typedef int decoding_step(void *state, struct decompression *work);

static int run(decoding_step *step, void *state, struct decompression *work)
{
	uwc_decompressed *bytes = work->bytes;
	int result = GOES_ON;

	while (result == GOES_ON) {
		if (bytes->count >= work->limit)
			return UNWCORE_E_LIMIT;
		if ((bytes->count > UNINTERRUPTED_BYTES && uwc_must_stop()) ||
		    !UWC_ARRAY_RESERVE(NULL, *bytes, STEP_BYTES))
			return UNWCORE_E_NO_MEMORY;
		if (!work->in_left && work->fd >= 0) {
			int64_t got = uwc_read_at(work->fd, work->buffer, STEP_BYTES, work->offset);

			if (got < 0)
				return UNWCORE_E_IO;
			work->offset += got;
			work->in = work->buffer;
			work->in_left = got;
		}

		size_t offered = work->in_left;

		work->out = bytes->items + bytes->count;
		work->out_left = STEP_BYTES;
		result = step(state, work);
		work->in += offered - work->in_left;
		bytes->count += STEP_BYTES - work->out_left;
		if (result == GOES_ON && offered == work->in_left && work->out_left == STEP_BYTES)
			return UNWCORE_E_DAMAGED;
	}
	return result;
}

static int step_gzip(void *state, struct decompression *work)
{
	z_stream *stream = state;

	stream->next_in = (Bytef *)work->in;
	stream->avail_in = work->in_left;
	stream->next_out = work->out;
	stream->avail_out = work->out_left;

	int result = inflate(stream, Z_NO_FLUSH);

	work->in_left = stream->avail_in;
	work->out_left = stream->avail_out;
	if (result == Z_OK || result == Z_STREAM_END)
		return result == Z_OK ? GOES_ON : 0;
	return result == Z_MEM_ERROR ? UNWCORE_E_NO_MEMORY : UNWCORE_E_DAMAGED;
}

static int decompress_gzip(struct decompression *work)
{
	z_stream stream = { 0 };
	int error = inflateInit2(&stream, GZIP_WINDOW_BITS) == Z_OK ? run(step_gzip, &stream, work)
								    : UNWCORE_E_NO_MEMORY;

	inflateEnd(&stream);
	return error;
}

#ifdef HAVE_LZMA
static int step_xz(void *state, struct decompression *work)
{
	lzma_stream *stream = state;

	stream->next_in = work->in;
	stream->avail_in = work->in_left;
	stream->next_out = work->out;
	stream->avail_out = work->out_left;

	lzma_ret result = lzma_code(stream, LZMA_RUN);

	work->in_left = stream->avail_in;
	work->out_left = stream->avail_out;
	if (result == LZMA_OK || result == LZMA_STREAM_END)
		return result == LZMA_OK ? GOES_ON : 0;
	return result == LZMA_MEM_ERROR ? UNWCORE_E_NO_MEMORY : UNWCORE_E_DAMAGED;
}

static int decompress_xz(struct decompression *work)
{
	lzma_stream stream = LZMA_STREAM_INIT;
	int error = lzma_stream_decoder(&stream, MAX_XZ_MEMORY, 0) == LZMA_OK
			    ? run(step_xz, &stream, work)
			    : UNWCORE_E_NO_MEMORY;

	lzma_end(&stream);
	return error;
}
#else
#define decompress_xz NULL
#endif

#ifdef HAVE_ZSTD
static int step_zstd(void *state, struct decompression *work)
{
	ZSTD_inBuffer in = { work->in, work->in_left, 0 };
	ZSTD_outBuffer out = { work->out, work->out_left, 0 };
	size_t result = ZSTD_decompressStream(state, &out, &in);

	work->in_left -= in.pos;
	work->out_left -= out.pos;
	if (!ZSTD_isError(result))
		return result ? GOES_ON : 0;
	return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? UNWCORE_E_NO_MEMORY
									 : UNWCORE_E_DAMAGED;
}

static int decompress_zstd(struct decompression *work)
{
	ZSTD_DCtx *state = ZSTD_createDCtx();
	int error = state ? run(step_zstd, state, work) : UNWCORE_E_NO_MEMORY;

	ZSTD_freeDCtx(state);
	return error;
}
#else
#define decompress_zstd NULL
#endif

static const struct compression_format {
	char magic[8];
	int (*decompress)(struct decompression *work);
} formats[] = {
	{ "\x1f\x8b", decompress_gzip },
	{ "\3757zXZ", decompress_xz },
	{ "\x28\xb5\x2f\xfd", decompress_zstd },
};

static const struct compression_format *format_of(int fd)
{
	char start[sizeof(formats[0].magic)] = "";

	uwc_read_at(fd, start, sizeof(start), 0);
	for (size_t i = 0; i < UWC_COUNT(formats); i++)
		if (memcmp(start, formats[i].magic, strlen(formats[i].magic)) == 0)
			return &formats[i];
	return NULL;
}

bool uwc_is_compressed_file(int fd)
{
	return format_of(fd) != NULL;
}

int uwc_decompress_file(int fd, size_t limit, uwc_decompressed *bytes)
{
	const struct compression_format *format = format_of(fd);
	struct decompression work = { .fd = fd, .limit = limit, .bytes = bytes };

	return format && format->decompress ? format->decompress(&work) : UNWCORE_E_UNSUPPORTED;
}

int uwc_decompress_xz(const uint8_t *stored, size_t size, size_t limit, uwc_decompressed *bytes)
{
	int (*decompress)(struct decompression * work) = decompress_xz;
	struct decompression work = {
		.fd = -1, .limit = limit, .bytes = bytes, .in = stored, .in_left = size
	};

	return decompress ? decompress(&work) : UNWCORE_E_UNSUPPORTED;
}
