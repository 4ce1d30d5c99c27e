#include "tests/faults/crowd.h"

#include <stdio.h>

enum {
	MAX_CONNECTIONS = 500,
	HOSTS_PER_NETWORK = 250,
};

static struct member *end_of(const struct crowd *crowd)
{
	return crowd->members + crowd->count;
}

static struct client *connect_member(size_t index)
{
	struct client_options options = server_nfs_options(server);
	char *source = test_memory(INET_ADDRSTRLEN);

	snprintf(source, INET_ADDRSTRLEN, "127.9.%u.%u", (uint8_t)(index / HOSTS_PER_NETWORK),
		 (uint8_t)(index % HOSTS_PER_NETWORK + 1));
	options.source = source;
	return connect_with(options);
}

struct crowd crowd_log_in(size_t count)
{
	struct crowd crowd = { count, test_memory(count * sizeof(struct member)) };
	static unsigned int logins;

	for (size_t i = 0; i < count; i++) {
		struct member *member = &crowd.members[i];
		struct client *connection =
			i < MAX_CONNECTIONS ? connect_member(i)
					    : crowd.members[i % MAX_CONNECTIONS].session.client;

		v4_login(&member->session, connection, 1, text("crowd-%u", logins++).s);
		member->file =
			(struct v4_file){ .access = SHARE_READ, .session = &member->session };
		member->call = call_new(connection);
	}
	return crowd;
}

void crowd_send_opens(struct crowd *crowd, const struct fh *file)
{
	for (struct member *member = crowd->members; member < end_of(crowd); member++) {
		member->file.fh = *file;
		v4_put_fh(v4_sequence(member->call, &member->session, 0, false), file);
		v4_put_open(member->call, &member->file, NULL);
		rig_send(member->call);
	}
}

void crowd_await_opens(struct crowd *crowd)
{
	for (struct member *member = crowd->members; member < end_of(crowd); member++) {
		struct v4_file *file = &member->file;
		uint32_t status = v4_first(member->call, OP_OPEN);

		if (status == ST_OK)
			v4_get_open(member->call, file);
		else if (status == ST_DELAY) /* the test has held the syncs for long */
			status = v4_open(&member->session, &file->fh, NULL, file);
		assert_ok(status);
	}
}

void crowd_reclaim(struct crowd *crowd)
{
	struct fh file = crowd->members->file.fh;

	for (struct member *member = crowd->members; member < end_of(crowd); member++) {
		struct session *session = &member->session;

		if (member - crowd->members < MAX_CONNECTIONS)
			client_reconnect(session->client);
		assert_ok(v4_try_login(session, session->client, 1, text("%s", session->owner).s));
		member->file.reclaim = true;
	}
	crowd_send_opens(crowd, &file);
	crowd_await_opens(crowd);
	for (struct member *member = crowd->members; member < end_of(crowd); member++)
		assert_ok(v4_reclaim_complete(&member->session));
}

void crowd_close(struct crowd *crowd)
{
	for (struct member *member = crowd->members; member < end_of(crowd); member++)
		assert_ok(v4_close(&member->file));
}

void crowd_send_logouts(struct crowd *crowd)
{
	for (struct member *member = crowd->members; member < end_of(crowd); member++) {
		v4_op(v4_start(member->call, 1), OP_DESTROY_SESSION);
		put_fixed(member->call, member->session.id, V4_ID_SIZE);
		assert_ok(v4_run(member->call, OP_DESTROY_SESSION));
	}
	for (struct member *member = crowd->members; member < end_of(crowd); member++) {
		put_u64(v4_op(v4_start(member->call, 1), OP_DESTROY_CLIENTID),
			member->session.clientid);
		rig_send(member->call);
	}
}

void crowd_await_logouts(struct crowd *crowd)
{
	for (struct member *member = crowd->members; member < end_of(crowd); member++)
		assert_ok(v4_first(member->call, OP_DESTROY_CLIENTID));
}
