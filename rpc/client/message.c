/* The headers of the calls that we make and of their replies: RFC 5531, section 9. */
#include "rpc/client/message.h"

#include "rpc/proto/wire.h"

enum {
	HEADER_WORDS = 10 /* with an empty credential and verifier */
};

struct slice rpc_root_cred(void)
{
	/* The stamp, the machine's name, the uid, the gid, and no further groups. */
	static const uint8_t body[7 * XDR_UNIT] = {
		0, 0, 0, 0, 0, 0, 0, 5, 'r', 'n', 'f', 's', 'd'
	};

	return slice_make(body, sizeof(body));
}

int call_message_init(struct call_message *message, const struct rpc_call *call)
{
	size_t len =
		HEADER_WORDS * XDR_UNIT + xdr_padded(call->cred.len) + xdr_padded(call->args.len);
	struct xdr_out out;

	if (len > RPC_CALL_MAX)
		return -EMSGSIZE;
	/* A random xid matches nothing that a peer's reply cache has kept from before a restart. */
	*message = (struct call_message){ *call, arc4random(), len, malloc(len) };
	if (!message->bytes)
		return -ENOMEM;
	message->call.cred = message->call.args = slice_make(NULL, 0);

	out = xdr_out_make(message->bytes, len);
	xdr_put_u32(&out, message->xid);
	xdr_put_u32(&out, RPC_MSG_CALL);
	xdr_put_u32(&out, RPC_PROTOCOL_VERSION);
	xdr_put_u32(&out, call->program);
	xdr_put_u32(&out, call->version);
	xdr_put_u32(&out, call->procedure);
	xdr_put_u32(&out, call->flavor);
	xdr_put_opaque(&out, call->cred);
	xdr_put_u32(&out, RPC_AUTH_NONE);
	xdr_put_u32(&out, 0);
	xdr_put_fixed(&out, call->args.data, call->args.len);
	return 0;
}

void call_message_fini(struct call_message *message)
{
	free(message->bytes);
}

bool call_is_wanted(const struct call_message *message)
{
	return !message->call.wanted || message->call.wanted(message->call.context);
}

void call_fail(const struct call_message *message, enum rpc_outcome outcome)
{
	if (message->call.done)
		message->call.done(message->call.context, outcome, NULL);
}

void call_take_reply(const struct call_message *message, struct xdr_in *reply)
{
	bool accepted = xdr_get_u32(reply) == RPC_MSG_ACCEPTED;

	xdr_get_u32(reply); /* the verifier */
	xdr_get_opaque(reply, RPC_MAX_AUTH_BODY);
	if (!accepted || xdr_get_u32(reply) != RPC_ACCEPT_SUCCESS || reply->bad)
		call_fail(message, RPC_UNANSWERED);
	else if (message->call.done)
		message->call.done(message->call.context, RPC_ANSWERED, reply);
}
