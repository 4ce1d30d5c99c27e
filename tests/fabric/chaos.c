#include "tests/fabric/chaos.h"

#include <infiniband/verbs.h>

#include "tests/fabric/echo.h"
#include "tests/fabric/fake/fake.h"

enum {
	CLIENTS = 4,
	CALLS = 12, /* outstanding on one client */
	DEVICES = FAKE_PROVIDERS + 2,
	ACTION_SIZE = 3,
};

struct actor {
	struct client *client;
	struct call *calls[CALLS];
	unsigned int ncalls;
	bool may_be_lost;
};

static struct actor actors[CLIENTS];
static struct text addresses[DEVICES];
static uint16_t port;
static int idle_objects;
static bool faults_injected;
static uint64_t answers;

void chaos_start(void)
{
	struct rpc_settings settings = RPC_DEFAULT_SETTINGS;

	settings.loops = 2;
	echo_start(&settings);
	for (size_t i = 0; i < DEVICES; i++) {
		struct fake_spec spec;

		addresses[i] = text("10.0.%zu.1", i);
		if (i < FAKE_PROVIDERS) {
			spec = fake_spec_of(fake_providers[i].name, addresses[i].s);
		} else {
			spec = fake_spec_of(i % 2 ? "siw" : "bnxt_re", addresses[i].s);
			spec.max_qp_wr = 6;
			spec.max_cqe = 32;
			spec.max_srq_wr = 3;
		}
		fake_add_device(&spec);
	}
	port = echo_listen("0.0.0.0", NULL, 0);
	idle_objects = fake_census().objects;
}

uint64_t chaos_answers(void)
{
	return answers;
}

static void leave(struct actor *actor, uint8_t choice)
{
	if (!actor->client)
		return;
	verbs_link(actor->client)->vanish = choice % 2;
	client_close(actor->client);
	*actor = (struct actor){ 0 };
}

static void join(struct actor *actor, uint8_t choice)
{
	struct client_options options =
		echo_options(addresses[choice % DEVICES].s, port, VERBS_LINUX);

	leave(actor, 0);
	options.depth = 2 * CALLS;
	options.invalidation = choice / DEVICES % 2;
	actor->client = client_try_open(&options);
	expect(actor->client || faults_injected, "a connection was refused: %s", strerror(errno));
}

static void collect(struct actor *actor, uint8_t choice)
{
	fake_stall(false);
	fake_delay(false);
	for (unsigned int i = 0; i < actor->ncalls; i++) {
		if (!echo_check(actor->calls[i])) {
			expect(actor->may_be_lost || faults_injected, "a connection was lost");
			leave(actor, choice);
			return;
		}
		call_free(actor->calls[i]);
		answers++;
	}
	actor->ncalls = 0;
}

/* Sizes lie about each power of two, up to 512 KiB. */
static void send_call(struct actor *actor, uint8_t choice)
{
	size_t size = ((size_t)1 << choice % 20) + choice / 20;

	if (actor->ncalls == CALLS)
		collect(actor, 0);
	if (!actor->client)
		join(actor, choice);
	if (actor->client)
		call_send(actor->calls[actor->ncalls++] = echo_put(call_new(actor->client), size));
}

static void send_dropped_call(struct actor *actor, uint8_t choice)
{
	if (!actor->client || actor->may_be_lost)
		return;
	actor->may_be_lost = true;
	call_send(call_start(call_new(actor->client), ECHO_PROGRAM, 1, ECHO_DROP));
}

static void stall(struct actor *actor, uint8_t choice)
{
	fake_stall(choice % 2);
}

static void delay(struct actor *actor, uint8_t choice)
{
	fake_delay(choice % 2);
}

static void trickle(struct actor *actor, uint8_t choice)
{
	fake_let_through((size_t)choice * KiB);
}

static void pause_briefly(struct actor *actor, uint8_t choice)
{
	sleep_ms(1);
}

static void break_a_verb(struct actor *actor, uint8_t choice)
{
	faults_injected = true;
	fake_break_nth(1 + choice % 64);
}

static void raise_fatal_event(struct actor *actor, uint8_t choice)
{
	faults_injected = true;
	fake_raise(addresses[choice % DEVICES].s, IBV_EVENT_DEVICE_FATAL);
}

static void act(const uint8_t *action)
{
	/* From 'a' on. Any other byte counts modulo their number. */
	static void (*const actions[])(struct actor *, uint8_t) = {
		join,	 leave,		collect,	   stall,	 delay,
		trickle, pause_briefly, send_dropped_call, break_a_verb, raise_fatal_event,
	};
	size_t index = (uint8_t)(action[0] - 'a') % (2 * ARRAY_SIZE(actions) + 6);
	struct actor *actor = &actors[action[1] % CLIENTS];

	if (index < ARRAY_SIZE(actions))
		actions[index](actor, action[2]);
	else
		send_call(actor, action[2]);
}

void chaos_run(struct slice input)
{
	for (size_t at = 0; at + ACTION_SIZE <= input.len; at += ACTION_SIZE)
		act(input.data + at);
	for (size_t i = 0; i < CLIENTS; i++) {
		collect(&actors[i], 0);
		leave(&actors[i], 0);
	}
	fake_break_nth(0);
	eventually(fake_census().objects == idle_objects);
	expect(echo_stats().registrations == 0 && rpc_budget_used() == 0, "memory has leaked");
	fake_forget_events();
	faults_injected = false;
}
