#include "rpc/stats/call_info.h"

#include <semaphore.h>

#include "rpc/proto/dispatch.h"

/* Reads only what is safe while the request's handler runs on another thread. */
static struct call_info describe(const struct rpc_req *req, int64_t now_ns)
{
	const struct rpc_activity *activity = &req->activity;
	struct rpc_timeline timeline = req->timeline;
	struct xdr_in header = xdr_in_make(req->call);

	timeline_advance(&timeline, req->waiter.reason, now_ns);
	return (struct call_info){
		.client = req->peer->addr,
		.transport = req->xprt->ops->kind,
		.xid = xdr_get_u32(&header),
		.program = activity->program,
		.operation = activity->operation,
		.subject = activity->subject,
		.device = activity->device,
		.inode = activity->inode,
		.user = (int64_t)activity->user - 1,
		.bytes_in = req->call.len,
		.total_ns = now_ns - req->arrived_ns,
		.queued_ns = timeline.queued_ns,
		.held_ns = timeline.held_ns,
		.waited_ns = timeline.waited_ns,
		.held_by = timeline.held_by ? timeline.held_by->name : NULL,
		.waited_for = timeline.waited_for ? timeline.waited_for->name : NULL,
	};
}

struct call_info call_info_ended(const struct rpc_req *req, size_t bytes_out)
{
	struct call_info call = describe(req, clock_ns());

	if (!req->answered || req->xprt->closed)
		call.outcome = "not answered";
	else if (req->rejected)
		call.outcome = "rejected";
	else if (!req->program || !req->program->has_status)
		call.outcome = "answered";
	call.status = req->status;
	call.bytes_out = bytes_out;
	return call;
}

static struct call_info describe_in_flight(const struct rpc_req *req, int64_t now_ns)
{
	struct call_info call = describe(req, now_ns);
	const struct wait_reason *reason = req->waiter.reason;

	call.waiting_ns = now_ns - req->timeline.since_ns;
	call.is_blocked = req->timeline.phase == RPC_RUNNING;
	if (req->timeline.phase == RPC_PARKED)
		call.waiting_for = reason->name;
	else
		call.waiting_for = call.is_blocked ? "file_system" : "turn";
	return call;
}

struct lasting_observer {
	struct loop_observer observer;
	struct rpc_loop *loop;
	struct rpc_task task;
};

static void attach(struct rpc_task *task)
{
	struct lasting_observer *lasting = container_of(task, struct lasting_observer, task);

	loop_observer_add(lasting->loop, &lasting->observer);
}

int rpc_observe_calls(void (*call_ended)(struct loop_observer *observer, const struct rpc_req *req,
					 size_t bytes_out))
{
	for (unsigned int i = 0; i < rpc_loop_count(); i++) {
		struct lasting_observer *lasting = alloc_cacheline(sizeof(*lasting));

		if (!lasting)
			return -ENOMEM;
		lasting->observer.call_ended = call_ended;
		lasting->loop = rpc_loop_at(i);
		rpc_loop_post(lasting->loop, &lasting->task, attach);
	}
	return 0;
}

struct loop_visit {
	struct rpc_task task;
	struct rpc_loop *loop;
	void (*run)(struct rpc_loop *loop, void *arg);
	void *arg;
	sem_t done;
};

static void run_visit(struct rpc_task *task)
{
	struct loop_visit *visit = container_of(task, struct loop_visit, task);

	visit->run(visit->loop, visit->arg);
	sem_post(&visit->done);
}

static void on_loop(struct rpc_loop *loop, void (*run)(struct rpc_loop *loop, void *arg), void *arg)
{
	struct loop_visit visit = { .loop = loop, .run = run, .arg = arg };

	sem_init(&visit.done, 0, 0);
	rpc_loop_post(loop, &visit.task, run_visit);
	while (sem_wait(&visit.done))
		continue;
	sem_destroy(&visit.done);
}

void rpc_on_every_loop(void (*run)(struct rpc_loop *loop, void *arg), void *arg)
{
	for (unsigned int i = 0; i < rpc_loop_count(); i++)
		on_loop(rpc_loop_at(i), run, arg);
}

struct survey {
	int64_t least_ns;
	void (*visit)(const struct call_info *call, void *arg);
	void *arg;
};

static void survey_loop(struct rpc_loop *loop, void *arg)
{
	const struct survey *survey = arg;
	const struct rpc_req *req = NULL;
	int64_t now = clock_ns();

	while ((req = loop_request_after(loop, req)) && now - req->arrived_ns >= survey->least_ns) {
		struct call_info call = describe_in_flight(req, now);

		survey->visit(&call, survey->arg);
	}
}

void rpc_calls_each(int64_t least_ns, void (*visit)(const struct call_info *call, void *arg),
		    void *arg)
{
	/* An idle loop is left asleep. */
	for (unsigned int i = 0; i < rpc_loop_count(); i++) {
		if (rpc_loop_stats(rpc_loop_at(i))->requests > 0)
			on_loop(rpc_loop_at(i), survey_loop,
				&(struct survey){ least_ns, visit, arg });
	}
}
