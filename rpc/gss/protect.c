/*
 * Checksums and encryption, all in place, through the library's iov calls. None touches a file, so
 * they may run with any credentials.
 */
#include "rpc/gss/private.h"

/* GSS-API has no const; it writes only to the buffers that the call is documented to fill. */
static gss_iov_buffer_desc part(OM_uint32 type, const void *data, size_t len)
{
	return (gss_iov_buffer_desc){ type, { len, (void *)data } };
}

/* False if the message would need a pad. */
static bool measure_for(gss_ctx_id_t gss, size_t len, struct rpcsec_sizes *sizes)
{
	gss_iov_buffer_desc mic[] = {
		part(GSS_IOV_BUFFER_TYPE_DATA, NULL, len),
		part(GSS_IOV_BUFFER_TYPE_MIC_TOKEN, NULL, 0),
	};
	gss_iov_buffer_desc wrap[] = {
		part(GSS_IOV_BUFFER_TYPE_HEADER, NULL, 0),
		part(GSS_IOV_BUFFER_TYPE_DATA, NULL, len),
		part(GSS_IOV_BUFFER_TYPE_PADDING, NULL, 0),
		part(GSS_IOV_BUFFER_TYPE_TRAILER, NULL, 0),
	};
	OM_uint32 minor;

	if (gss_get_mic_iov_length(&minor, gss, GSS_C_QOP_DEFAULT, mic, ARRAY_SIZE(mic)) ||
	    gss_wrap_iov_length(&minor, gss, true, GSS_C_QOP_DEFAULT, NULL, wrap, ARRAY_SIZE(wrap)))
		return false;
	*sizes = (struct rpcsec_sizes){
		.checksum = mic[1].buffer.length,
		.header = wrap[0].buffer.length,
		.trailer = wrap[3].buffer.length,
	};
	return wrap[2].buffer.length == 0;
}

static bool is_plain_size(size_t size)
{
	return size % XDR_UNIT == 0 && size <= RPCSEC_MAX_OVERHEAD;
}

bool rpcsec_measure(gss_ctx_id_t gss, struct rpcsec_sizes *sizes)
{
	struct rpcsec_sizes largest;

	return measure_for(gss, XDR_UNIT, sizes) && measure_for(gss, RPC_MAX_MESSAGE, &largest) &&
	       memcmp(sizes, &largest, sizeof(largest)) == 0 && is_plain_size(sizes->checksum) &&
	       is_plain_size(sizes->header) && is_plain_size(sizes->trailer);
}

bool rpcsec_sign(struct rpcsec_context *context, struct slice message, uint8_t *checksum)
{
	gss_iov_buffer_desc iov[] = {
		part(GSS_IOV_BUFFER_TYPE_DATA, message.data, message.len),
		part(GSS_IOV_BUFFER_TYPE_MIC_TOKEN, checksum, context->sizes.checksum),
	};
	OM_uint32 major, minor;

	pthread_mutex_lock(&context->lock);
	major = gss_get_mic_iov(&minor, context->gss, GSS_C_QOP_DEFAULT, iov, ARRAY_SIZE(iov));
	pthread_mutex_unlock(&context->lock);
	return !GSS_ERROR(major);
}

bool rpcsec_sign_number(struct rpcsec_context *context, uint32_t number, uint8_t *checksum)
{
	uint8_t word[XDR_UNIT];

	store_be32(word, number);
	return rpcsec_sign(context, slice_make(word, sizeof(word)), checksum);
}

/* Tokens may come in any order (RFC 2203, 5.2.2), so the library's remarks on that are ignored. */
bool rpcsec_verify(struct rpcsec_context *context, struct slice message, struct slice checksum)
{
	gss_iov_buffer_desc iov[] = {
		part(GSS_IOV_BUFFER_TYPE_DATA, message.data, message.len),
		part(GSS_IOV_BUFFER_TYPE_MIC_TOKEN, checksum.data, checksum.len),
	};
	OM_uint32 major, minor;

	if (checksum.len != context->sizes.checksum)
		return false;
	pthread_mutex_lock(&context->lock);
	major = gss_verify_mic_iov(&minor, context->gss, NULL, iov, ARRAY_SIZE(iov));
	pthread_mutex_unlock(&context->lock);
	return !GSS_ERROR(major);
}

bool rpcsec_encrypt(struct rpcsec_context *context, uint8_t *token, size_t len)
{
	const struct rpcsec_sizes *sizes = &context->sizes;
	gss_iov_buffer_desc iov[] = {
		part(GSS_IOV_BUFFER_TYPE_HEADER, token, sizes->header),
		part(GSS_IOV_BUFFER_TYPE_DATA, token + sizes->header, len),
		part(GSS_IOV_BUFFER_TYPE_TRAILER, token + sizes->header + len, sizes->trailer),
	};
	OM_uint32 major, minor;
	int encrypted = false;

	pthread_mutex_lock(&context->lock);
	major = gss_wrap_iov(&minor, context->gss, true, GSS_C_QOP_DEFAULT, &encrypted, iov,
			     ARRAY_SIZE(iov));
	pthread_mutex_unlock(&context->lock);
	return !GSS_ERROR(major) && encrypted;
}

bool rpcsec_decrypt(struct rpcsec_context *context, struct slice token, struct slice *message)
{
	gss_iov_buffer_desc iov[] = {
		part(GSS_IOV_BUFFER_TYPE_STREAM, token.data, token.len),
		part(GSS_IOV_BUFFER_TYPE_DATA, NULL, 0),
	};
	OM_uint32 major, minor;
	int encrypted = false;

	if (token.len < context->sizes.header + context->sizes.trailer)
		return false;
	pthread_mutex_lock(&context->lock);
	major = gss_unwrap_iov(&minor, context->gss, &encrypted, NULL, iov, ARRAY_SIZE(iov));
	pthread_mutex_unlock(&context->lock);
	*message = slice_make(iov[1].buffer.value, iov[1].buffer.length);
	return !GSS_ERROR(major) && encrypted;
}
